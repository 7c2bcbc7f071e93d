"""`rollout review`."""

from typing import Literal

from rollout.cli.connect import ReaderFlags, connect


def review(
    episode: str,
    finding: str,
    decision: Literal["confirm", "dismiss"],
    /,
    *,
    reason: str,
    flags: ReaderFlags | None = None,
) -> None:
    """Confirm or dismiss a finding of the audit.

    Parameters
    ----------
    episode
        The episode's id.
    finding
        The finding's key, as `rollout audit` shows it.
    decision
        Whether the finding stands.
    reason
        Why. It is kept with your name and the time.
    """
    with connect(flags or ReaderFlags()) as client:
        audit = client.audits.review(
            episode, finding, "confirmed" if decision == "confirm" else "dismissed", reason
        )
    print(f"Episode {episode} is {audit.verdict}.")
