"""Removes what is no longer wanted, in transactions short enough not to hold others up."""

from sqlalchemy import delete, select, update

from rollout.records.errors import Conflict
from rollout.store import runs
from rollout.store.database import Connection, Database
from rollout.store.runs import Run
from rollout.store.schema import runs as tables
from rollout.store.schema.episodes import attempts, episodes, log

GROUPS_PER_STEP = 64


async def delete_run(database: Database, run: Run) -> int:
    """Return how many episodes went. A deletion that is cut short leaves a cancelled run."""
    await database.transact(_close, run)
    count = 0
    while (deleted := await database.transact(_delete_some_groups, run)) is not None:
        count += deleted
    await database.transact(_delete_the_rest, run)
    return count


async def _close(connection: Connection, run: Run) -> None:
    this_run = tables.runs.c.id == run.id
    await connection.execute(select(tables.runs.c.id).where(this_run).with_for_update())
    if await runs.state(connection, run) == "running":
        raise Conflict(f"the run '{run.name}' is running; cancel it first")
    await connection.execute(update(tables.runs).where(this_run).values(state="cancelled"))


async def _delete_some_groups(connection: Connection, run: Run) -> int | None:
    groups = tables.groups
    some = select(groups.c.id).where(groups.c.run_id == run.id).limit(GROUPS_PER_STEP)
    if not (ids := (await connection.scalars(some)).all()):
        return None
    members = episodes.c.group_id.in_(ids)
    # The lock waits for appends that are under way, so that none outlives its attempt.
    locked = await connection.scalars(select(episodes.c.id).where(members).with_for_update())
    tried = select(attempts.c.id).join(episodes).where(members)
    await connection.execute(delete(log).where(log.c.attempt_id.in_(tried)))
    await connection.execute(delete(groups).where(groups.c.id.in_(ids)))
    return len(locked.all())


async def _delete_the_rest(connection: Connection, run: Run) -> None:
    await connection.execute(delete(tables.runs).where(tables.runs.c.id == run.id))
