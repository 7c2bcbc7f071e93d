"""`rollout runs`."""

from datetime import datetime

from rollout.cli.connect import ReaderFlags, connect


def runs(*, flags: ReaderFlags | None = None) -> None:
    """List the runs, newest first."""
    from rich.table import Column, Table

    from rollout.cli.progress import plain_console

    with connect(flags or ReaderFlags()) as client:
        found = client.runs()
    name = Column("run", no_wrap=True)
    started, model = Column("started", no_wrap=True), Column("model", overflow="fold")
    table = Table(name, "state", "episodes", "failed", "reward", started, model, box=None)
    for run in found:
        table.add_row(
            run.name,
            run.state,
            f"{run.ended:,}/{run.episodes:,}",
            f"{run.failed:,}",
            "" if run.mean_reward is None else f"{run.mean_reward:.3f}",
            f"{datetime.fromtimestamp(run.created):%b %d %H:%M}",
            run.policy,
        )
    plain_console().print(table if found else "There are no runs yet.")
