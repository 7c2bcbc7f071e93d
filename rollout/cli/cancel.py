"""`rollout cancel`."""

from rollout.cli.connect import ReaderFlags, connect


def cancel(run: str, /, *, flags: ReaderFlags | None = None) -> None:
    """End a run's unfinished episodes, for good.

    Parameters
    ----------
    run
        The run's name.
    """
    with connect(flags or ReaderFlags()) as client:
        print(f"Cancelled {client.run(run).cancel().cancelled:,} episodes.")
