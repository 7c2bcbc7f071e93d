"""`rollout delete`."""

from rollout.cli.connect import ReaderFlags, connect
from rollout.records.plurals import counted


def delete(run: str, /, *, flags: ReaderFlags | None = None) -> None:
    """Remove a run that is not running, with its tasks, logs and audit evidence, for good.

    Parameters
    ----------
    run
        The run's name.
    """
    with connect(flags or ReaderFlags()) as client:
        print(f"Deleted {counted(client.admin.delete_run(run), 'episode')}.")
