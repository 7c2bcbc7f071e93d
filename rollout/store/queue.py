"""The queue of episodes. A worker holds one until its heartbeat stops or the fence is raised."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache

from sqlalchemy import ColumnElement, case, delete, exists, func, select, tuple_, update
from sqlalchemy.dialects.postgresql import insert

from rollout.records.task import Task
from rollout.store.admission import PLAYABLE, admit
from rollout.store.database import Connection
from rollout.store.journal import Hold
from rollout.store.runs import Run
from rollout.store.schema.episodes import QUEUED, RUNNING, episodes, workers
from rollout.store.schema.runs import groups, runs, tasks
from rollout.store.signals import LEASES, QUEUE, notify

_parse_task = lru_cache(16)(Task.model_validate_json)


@dataclass(frozen=True, slots=True)
class WorkerCard:
    id: str
    host: str  # by which `rollout drain` finds it
    policy: str
    slots: int
    lease_seconds: float
    only_run: str | None = None
    outside: bool = False  # it claims for a harness that runs elsewhere


@dataclass(frozen=True, slots=True)
class Lease:
    hold: Hold
    run: Run
    task: Task
    group_id: int
    faults: int  # attempts that have already been lost
    attempt_id: int | None  # an attempt that an earlier holder left unfinished


async def claim(connection: Connection, worker: WorkerCard, limit: int) -> list[Lease]:
    """Take up to `limit` queued episodes, shared evenly among the policy's runs."""
    found = await _playable(connection, worker.policy, worker.only_run, outside=worker.outside)
    leases: list[Lease] = []
    for served, run in enumerate(found):
        if share := -((len(leases) - limit) // (len(found) - served)):
            await admit(connection, run)
            leases += await _claim_from(connection, worker, run, share)
    return leases


async def _playable(
    connection: Connection, policy: str, name: str | None, *, outside: bool = False
) -> list[Run]:
    """In random order, so that no run is always the last to be served."""
    wanted = select(runs).where(runs.c.policy == policy, PLAYABLE).order_by(func.random())
    rows = await connection.execute(wanted.where(runs.c.name == name) if name else wanted)
    return [run for run in map(Run.of, rows) if run.options.outside == outside]


async def _claim_from(
    connection: Connection, worker: WorkerCard, run: Run, limit: int
) -> list[Lease]:
    oldest = (
        select(episodes.c.id)
        .where(episodes.c.run_id == run.id, QUEUED)
        .order_by(episodes.c.id)
        .limit(limit)
        .with_for_update(skip_locked=True)
        .cte()
    )
    taken = (
        update(episodes)
        .where(episodes.c.id == oldest.c.id)
        .values(status="running", worker=worker.id, fence=episodes.c.fence + 1)
        .returning(*episodes.c["id", "fence", "group_id", "faults", "attempt_id"])
        .cte()
    )
    rows = await connection.execute(
        select(taken, tasks.c.body)
        .join_from(taken, groups, groups.c.id == taken.c.group_id)
        .join(tasks, (tasks.c.run_id == run.id) & (tasks.c.position == groups.c.position))
        .order_by(taken.c.id)
    )
    return [
        Lease(Hold(episode_id, fence), run, _parse_task(body), group_id, faults, attempt_id)
        for episode_id, fence, group_id, faults, attempt_id, body in rows
    ]


async def register(connection: Connection, worker: WorkerCard, dead: Collection[str]) -> None:
    """Announce a new worker, and end the leases of some that it knows to have died."""
    await connection.execute(delete(workers).where(workers.c.id.in_(dead)))
    await heartbeat(connection, worker)


async def heartbeat(connection: Connection, worker: WorkerCard) -> tuple[set[Hold], bool]:
    """Renew the worker's life. Return what it still holds, and whether it is to drain."""
    expires = func.clock_timestamp() + timedelta(seconds=worker.lease_seconds)
    card = {name: getattr(worker, name) for name in ("id", "host", "policy", "slots")}
    draining = await connection.scalar(
        insert(workers)
        .values(**card, expires=expires)
        .on_conflict_do_update(index_elements=["id"], set_={"expires": expires})
        .returning(workers.c.draining)
    )
    mine = select(episodes.c.id, episodes.c.fence).where(episodes.c.worker == worker.id, RUNNING)
    return {Hold(*row) for row in await connection.execute(mine)}, bool(draining)


async def requeue_orphans(connection: Connection) -> None:
    """Offer the episodes of dead workers to the living. Never waits for a frozen one's locks."""
    dead = select(workers.c.id).where(workers.c.expires < func.now())
    unlocked = dead.with_for_update(skip_locked=True)
    await connection.execute(delete(workers).where(workers.c.id.in_(unlocked)))
    orphans = select(episodes.c.id).where(
        RUNNING, ~exists().where(workers.c.id == episodes.c.worker)
    )
    await _requeue(connection, episodes.c.id.in_(orphans.with_for_update(skip_locked=True)))


async def release(connection: Connection, holds: Collection[Hold]) -> None:
    """Put episodes back in the queue."""
    await _requeue(connection, tuple_(episodes.c.id, episodes.c.fence).in_(holds))


async def retire(connection: Connection, worker: WorkerCard) -> None:
    """Hand a worker's episodes back. One that cannot be resumed starts anew, and is no fault."""
    await connection.execute(delete(workers).where(workers.c.id == worker.id))
    resumable = case((episodes.c.checkpoint.is_not(None), episodes.c.attempt_id))
    await _requeue(connection, episodes.c.worker == worker.id, attempt_id=resumable)


async def drain_host(connection: Connection, host: str) -> int:
    """Tell a machine's workers to drain, and return how many are still there."""
    here = update(workers).where(workers.c.host == host, workers.c.expires > func.now())
    await notify(connection, LEASES)
    return (await connection.execute(here.values(draining=True))).rowcount


async def waiting(connection: Connection, policy: str, only_run: str | None) -> int:
    """How many of a policy's episodes a worker could claim now."""
    found = await _playable(connection, policy, only_run)
    for run in found:
        await admit(connection, run)
    queued = select(func.count()).where(QUEUED, episodes.c.run_id.in_([run.id for run in found]))
    return (await connection.execute(queued)).scalar_one()


async def _requeue(connection: Connection, which: ColumnElement[bool], **values: object) -> None:
    requeued = await connection.execute(
        update(episodes)
        .where(RUNNING, which)
        .values(status="queued", worker=None, fence=episodes.c.fence + 1, **values)
    )
    if requeued.rowcount:
        await notify(connection, QUEUE)
