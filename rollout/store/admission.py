"""Turns tasks into groups of queued episodes, a little ahead of the workers."""

from sqlalchemy import func, insert, literal, select, true, update

from rollout.store.database import Connection
from rollout.store.runs import Run
from rollout.store.schema.episodes import QUEUED, episodes
from rollout.store.schema.runs import groups, runs, tasks

LOOKAHEAD = 1024


async def admit(connection: Connection, run: Run) -> None:
    """Top the run's queue up to `LOOKAHEAD` episodes, once half of them are gone."""
    waiting = select(func.count()).where(episodes.c.run_id == run.id, QUEUED).scalar_subquery()
    cursor = await connection.execute(
        select(runs.c.next_task, runs.c.task_count)
        .where(runs.c.id == run.id, runs.c.state == "active")
        .where(runs.c.next_task < runs.c.task_count, waiting < LOOKAHEAD // 2)
        .with_for_update(key_share=True, skip_locked=True)
    )
    if not (row := cursor.first()):
        return
    samples = run.options.samples
    end = min(row.task_count, row.next_task + max(LOOKAHEAD // 2 // samples, 1))
    chosen = (
        select(tasks.c.run_id, tasks.c.position, tasks.c.task_id, literal(samples))
        .where(tasks.c.run_id == run.id, tasks.c.position.between(row.next_task, end - 1))
        .order_by(tasks.c.position)
    )
    opened = (
        insert(groups)
        .from_select(["run_id", "position", "task_id", "unfinished"], chosen)
        .returning(groups.c.run_id, groups.c.id)
        .cte()
    )
    copies = func.generate_series(1, samples).table_valued("sample")
    members = select(opened).join(copies, true()).order_by(opened.c.id)
    await connection.execute(insert(episodes).from_select(["run_id", "group_id"], members))
    await connection.execute(update(runs).where(runs.c.id == run.id).values(next_task=end))
