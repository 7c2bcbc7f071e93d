"""Leasing units to trainers. A unit is offered again until its batch is acknowledged."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from msgspec import msgpack
from sqlalchemy import exists, func, insert, literal_column, select, update

from rollout.records.errors import Conflict, NotFound
from rollout.records.unit import Sample
from rollout.store import runs
from rollout.store.database import Connection
from rollout.store.runs import Run
from rollout.store.schema.delivery import batches, units
from rollout.store.signals import notify, run_topic

READY = units.c.state == literal_column("'ready'")
LEASED = (batches.c.id == units.c.batch_id) & (batches.c.expires > func.clock_timestamp())


@dataclass(frozen=True, slots=True)
class Leased:
    batch_id: int
    samples: list[Sample]


async def lease(
    connection: Connection, run: Run, size: int, seconds: float, consumer: str
) -> Leased | Literal["wait", "exhausted"]:
    """Lease the oldest `size` units, or fewer once the run will make no more."""
    await _serialise(connection, run.id)
    state = await runs.state(connection, run)
    offered = select(units.c.id, units.c.samples).where(units.c.run_id == run.id, READY)
    free = offered.where(~exists().where(LEASED)).order_by(units.c.id).limit(size)
    rows = (await connection.execute(free)).all()
    if len(rows) < size and state == "running":
        return "wait"
    if len(rows) < size and state == "halted":
        error = (await runs.status(connection, run)).error
        raise Conflict(f"the run '{run.name}' has halted: {error}")
    if not rows:
        elsewhere = offered.where(~exists().where(LEASED, batches.c.consumer == consumer))
        return "wait" if await connection.scalar(elsewhere.limit(1)) else "exhausted"
    new = insert(batches).values(
        run_id=run.id,
        consumer=consumer,
        size=len(rows),
        expires=func.clock_timestamp() + timedelta(seconds=seconds),
    )
    batch_id = (await connection.execute(new.returning(batches.c.id))).scalar_one()
    chosen = units.c.id.in_([row.id for row in rows])
    await connection.execute(update(units).where(chosen).values(batch_id=batch_id))
    samples = [each for row in rows for each in msgpack.decode(row.samples, type=list[Sample])]
    return Leased(batch_id, samples)


async def acknowledge(connection: Connection, batch_id: int, step: int | None) -> None:
    run_id = await _still_whole(connection, batch_id)
    await connection.execute(
        update(units).where(units.c.batch_id == batch_id).values(state="acked")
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


async def _still_whole(connection: Connection, batch_id: int) -> int:
    """Lock the batch's run and return its id, unless some of the batch was leased again."""
    batch = (await connection.execute(select(batches).where(batches.c.id == batch_id))).first()
    if not batch:
        raise NotFound(f"there is no batch {batch_id}")
    await _serialise(connection, batch.run_id)
    held = await connection.scalar(select(func.count()).where(units.c.batch_id == batch_id))
    if held != batch.size:
        raise Conflict(f"the lease of batch {batch_id} passed, and its groups were delivered again")
    return int(batch.run_id)


async def _serialise(connection: Connection, run_id: int) -> None:
    """One change to a run's deliveries at a time, so two consumers never split a batch."""
    await connection.execute(select(func.pg_advisory_xact_lock(1, run_id)))
