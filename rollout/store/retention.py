"""Removes what is no longer wanted, in transactions short enough not to hold others up."""

import asyncio
from collections.abc import Sequence

from msgspec import msgpack
from sqlalchemy import bindparam, delete, exists, func, select, update

from rollout.records.errors import Conflict
from rollout.store import codec, runs
from rollout.store.database import Connection, Database
from rollout.store.runs import Run
from rollout.store.schema import runs as tables
from rollout.store.schema.delivery import READY, SCORING, batches, teacher_scores, units
from rollout.store.schema.episodes import attempts, episodes, log
from rollout.store.units import serialise

GROUPS_PER_STEP = 64
EXPIRY_SECONDS = 60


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


async def keep_expiring(database: Database, horizon: int) -> None:
    while True:
        await expire_arrays(database, horizon)
        await asyncio.sleep(EXPIRY_SECONDS)


async def expire_arrays(database: Database, horizon: int) -> None:
    """Drop the tokens and logprobs of groups that are over `horizon` steps behind their trainer.

    Their text, tool calls, outcomes and audits stay.
    """
    for run_id, step in await database.transact(_latest_steps):
        due = await database.transact(_due, run_id, step - horizon)
        for group_id in due:
            await database.transact(_expire, run_id, step - horizon, group_id)


async def _latest_steps(connection: Connection) -> list[tuple[int, int]]:
    """Of the runs that have arrays to lose. A rewind takes its batches' units from them."""
    latest = (
        select(units.c.run_id, func.max(batches.c.step))
        .join_from(units, batches, batches.c.id == units.c.batch_id)
        .where(units.c.state == "acked", ~units.c.expired, batches.c.step.is_not(None))
        .group_by(units.c.run_id)
    )
    return [(run_id, step) for run_id, step in await connection.execute(latest)]


async def _due(
    connection: Connection, run_id: int, step: int, group_id: int | None = None
) -> Sequence[int]:
    """Finished groups of which all that can be delivered was acknowledged before `step`."""
    groups = tables.groups
    behind = exists().where(batches.c.id == units.c.batch_id, batches.c.step < step)
    acked, its = units.c.state == "acked", units.c.group_id == groups.c.id
    due = select(groups.c.id).where(
        groups.c.run_id == run_id,
        groups.c.unfinished == 0,
        exists().where(its, acked, ~units.c.expired),
        ~exists().where(its, READY | SCORING | (acked & ~behind)),
    )
    return (await connection.scalars(due.where(groups.c.id == group_id) if group_id else due)).all()


async def _expire(connection: Connection, run_id: int, step: int, group_id: int) -> None:
    await serialise(connection, run_id)
    if not await _due(connection, run_id, step, group_id):  # a rewind, or another server, was first
        return
    gone = update(units).where(units.c.group_id == group_id).values(expired=True)
    unit_ids = (await connection.scalars(gone.returning(units.c.id))).all()
    await connection.execute(delete(teacher_scores).where(teacher_scores.c.unit_id.in_(unit_ids)))
    key = log.c["attempt_id", "agent", "turn"]
    played = select(episodes.c.attempt_id).where(episodes.c.group_id == group_id)
    turns = await connection.execute(
        select(*key, log.c.arrays).where(log.c.attempt_id.in_(played), log.c.part == 0)
    )
    emptied = [
        {f"_{column.name}": turn[column] for column in key} | {"arrays": _emptied(turn["arrays"])}
        for turn in turns.mappings()
    ]
    if emptied:
        same = (column == bindparam(f"_{column.name}") for column in key)
        await connection.execute(update(log).where(*same, log.c.part == 0), emptied)


def _emptied(arrays: bytes) -> bytes:
    """A turn's arrays with no tokens, which still say where the turn stands among the others."""
    turn = codec.packed_turn(arrays)
    return msgpack.encode(codec.PackedTurn(turn.agent, turn.number, turn.parent, turn.reason))
