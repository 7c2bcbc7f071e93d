"""Leasing units to trainers. A unit is offered again until its batch is acknowledged."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from sqlalchemy import exists, func, insert, null, select, union_all, update

from rollout.records.errors import Conflict, NotFound
from rollout.store import admission, policies, runs, staleness
from rollout.store.database import Connection
from rollout.store.runs import Run
from rollout.store.schema.delivery import FREE, LEASED, READY, SCORING, batches, units
from rollout.store.schema.runs import UNFINISHED, groups
from rollout.store.signals import notify, run_topic
from rollout.store.units import Unit, read_units, serialise


@dataclass(frozen=True, slots=True)
class Leased:
    batch_id: int
    policy_version: int
    units: list[Unit]


async def lease(
    connection: Connection, run: Run, size: int, seconds: float, consumer: str, key: str
) -> Leased | Literal["wait", "exhausted"]:
    """Lease the oldest `size` units, or fewer once the run will make no more."""
    await serialise(connection, run.id)
    lost = update(batches).where(batches.c.key == key, batches.c.run_id == run.id)
    await connection.execute(lost.values(expires=func.now()))
    version = await policies.current_version(connection, run.policy)
    limit, rule = run.options.max_staleness, run.options.stragglers
    oldest_allowed = 0 if limit is None else version - limit
    state = await runs.state(connection, run)  # first, so that a finished run's units are all there
    if limit is not None and rule != "deliver":
        await staleness.refresh_unstarted(connection, run, version)
        await staleness.drop_stale(connection, run, oldest_allowed)
        if state == "finished":  # unless what was dropped is to be played again
            state = await runs.state(connection, run)
    free, playing = await _outstanding(connection, run, size)
    if rule != "deliver":  # a unit may have arrived since the others were dropped
        free = {unit: oldest for unit, oldest in free.items() if oldest >= oldest_allowed}
    ids, ages = list(free)[:size], list(free.values())[:size]
    if len(ids) < size and state == "halted":
        error = (await runs.status(connection, run)).error
        raise Conflict(f"the run '{run.name}' has halted: {error}")
    if state == "running" or (state == "finished" and playing):
        waits = limit is not None and rule == "wait"
        if len(ids) < size or (
            waits and staleness.strands_a_straggler(ages, playing, oldest_allowed)
        ):
            await admission.set_pace(connection, run, batch_size=size, served=None)
            return "wait"
    if not ids:
        ours = exists().where(LEASED, batches.c.consumer == consumer)
        elsewhere = select(units.c.id).where(units.c.run_id == run.id, READY, ~ours).limit(1)
        return "wait" if await connection.scalar(elsewhere) else "exhausted"
    new = insert(batches).values(
        run_id=run.id,
        consumer=consumer,
        key=key,
        size=len(ids),
        version=version,
        staleness=version - min(ages),
        expires=func.clock_timestamp() + timedelta(seconds=seconds),
    )
    batch_id = (await connection.execute(new.returning(batches.c.id))).scalar_one()
    late = units.c.oldest_version < oldest_allowed
    await connection.execute(
        update(units).where(units.c.id.in_(ids)).values(batch_id=batch_id, late=late)
    )
    await admission.set_pace(connection, run, batch_size=size, served=version)
    return Leased(batch_id, version, await read_units(connection, units.c.batch_id == batch_id))


async def _outstanding(
    connection: Connection, run: Run, size: int
) -> tuple[dict[int, int], list[int]]:
    """The oldest versions of the free units, by id and oldest first, and of those to come."""
    mine, age = units.c.run_id == run.id, units.c.oldest_version
    free = select(units.c.id, age).where(mine, FREE)
    scoring = select(null(), age).where(mine, SCORING)
    if run.options.max_staleness is None:
        parts = [free.order_by(units.c.id).limit(size), scoring.limit(1)]
    else:
        unfinished = select(null(), groups.c.version).where(groups.c.run_id == run.id, UNFINISHED)
        parts = [free, scoring, unfinished]
    # One statement, so that a group which ends meanwhile is seen exactly once.
    rows = (await connection.execute(union_all(*parts))).all()
    offered = sorted((oldest, unit) for unit, oldest in rows if unit)
    return {unit: oldest for oldest, unit in offered}, [oldest for unit, oldest in rows if not unit]


async def acknowledge(connection: Connection, batch_id: int, step: int | None) -> None:
    run_id = await _still_whole(connection, batch_id)
    await connection.execute(
        update(units).where(units.c.batch_id == batch_id, READY).values(state="acked")
    )
    unacked = update(batches).where(batches.c.id == batch_id, batches.c.acked.is_(None))
    await connection.execute(unacked.values(acked=func.now(), step=step))
    await notify(connection, run_topic(run_id))


async def renew(connection: Connection, batch_id: int, seconds: float) -> None:
    run_id = await _still_whole(connection, batch_id)
    expires = func.clock_timestamp() + timedelta(seconds=seconds)
    await connection.execute(
        update(batches).where(batches.c.id == batch_id).values(expires=expires)
    )
    await notify(connection, run_topic(run_id))


async def rewind(connection: Connection, run: Run, step: int) -> int:
    """Offer again what was acknowledged after `step` or is still leased, and count those units."""
    await serialise(connection, run.id)
    undone = select(batches.c.id).where(
        batches.c.run_id == run.id, (batches.c.step > step) | batches.c.acked.is_(None)
    )
    theirs = units.c.batch_id.in_(undone) & units.c.state.in_(["ready", "acked"])
    if await connection.scalar(select(exists().where(theirs, units.c.expired))):
        raise Conflict(f"the tokens of some steps after {step} have expired; choose a later step")
    offered = await connection.execute(
        update(units).where(theirs).values(state="ready", batch_id=None, late=False)
    )
    await notify(connection, run_topic(run.id))
    return offered.rowcount


async def _still_whole(connection: Connection, batch_id: int) -> int:
    """Lock the batch's run and return its id, unless some of the batch was taken back."""
    batch = (await connection.execute(select(batches).where(batches.c.id == batch_id))).first()
    if not batch:
        raise NotFound(f"there is no batch {batch_id}")
    await serialise(connection, batch.run_id)
    held = await connection.scalar(select(func.count()).where(units.c.batch_id == batch_id))
    if held != batch.size:
        raise Conflict(
            f"the lease of batch {batch_id} passed or was rewound; its groups are delivered again"
        )
    return int(batch.run_id)
