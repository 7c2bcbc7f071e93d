"""`rollout cancel`."""

from rollout.cli.connect import ReaderFlags, connect
from rollout.records.plurals import counted


def cancel(run: str, /, *, flags: ReaderFlags | None = None) -> None:
    """End a run's unfinished episodes, for good.

    Parameters
    ----------
    run
        The run's name.
    """
    with connect(flags or ReaderFlags()) as client:
        print(f"Cancelled {counted(client.run(run).cancel().cancelled, 'episode')}.")
