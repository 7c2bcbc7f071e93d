"""The queue of episodes. A worker holds one until its heartbeat stops or the fence is raised."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache

from sqlalchemy import ColumnElement, delete, exists, func, select, tuple_, update
from sqlalchemy.dialects.postgresql import insert

from rollout.records.task import Task
from rollout.store.admission import admit
from rollout.store.database import Connection
from rollout.store.journal import Hold
from rollout.store.runs import Run
from rollout.store.schema.episodes import QUEUED, RUNNING, episodes, workers
from rollout.store.schema.runs import groups, runs, tasks
from rollout.store.signals import QUEUE, notify

_parse_task = lru_cache(16)(Task.model_validate_json)


@dataclass(frozen=True, slots=True)
class WorkerCard:
    id: str
    policy: str
    slots: int
    lease_seconds: float
    only_run: str | None = None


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
    has_work = (runs.c.next_task < runs.c.task_count) | exists().where(
        episodes.c.run_id == runs.c.id, QUEUED
    )
    wanted = select(runs).where(runs.c.policy == worker.policy, runs.c.state == "active", has_work)
    if worker.only_run:
        wanted = wanted.where(runs.c.name == worker.only_run)
    rows = (await connection.execute(wanted.order_by(func.random()))).all()
    leases: list[Lease] = []
    for served, row in enumerate(rows):
        if share := -((len(leases) - limit) // (len(rows) - served)):
            run = Run.of(row)
            if row.next_task < row.task_count:
                await admit(connection, run)
            leases += await _claim_from(connection, worker, run, share)
    return leases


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


async def heartbeat(connection: Connection, worker: WorkerCard) -> set[Hold]:
    """Renew the worker's life, requeue the episodes of the dead, and return what it still holds."""
    expires = func.now() + timedelta(seconds=worker.lease_seconds)
    await connection.execute(
        insert(workers)
        .values(id=worker.id, policy=worker.policy, slots=worker.slots, expires=expires)
        .on_conflict_do_update(index_elements=["id"], set_={"expires": expires})
    )
    await connection.execute(delete(workers).where(workers.c.expires < func.now()))
    await _requeue(connection, ~exists().where(workers.c.id == episodes.c.worker))
    mine = select(episodes.c.id, episodes.c.fence).where(episodes.c.worker == worker.id, RUNNING)
    return {Hold(*row) for row in await connection.execute(mine)}


async def release(connection: Connection, holds: Collection[Hold]) -> None:
    """Put episodes back in the queue, at no cost to their attempts."""
    await _requeue(connection, tuple_(episodes.c.id, episodes.c.fence).in_(holds))


async def retire(connection: Connection, worker: WorkerCard) -> None:
    await connection.execute(delete(workers).where(workers.c.id == worker.id))
    await _requeue(connection, episodes.c.worker == worker.id)


async def _requeue(connection: Connection, which: ColumnElement[bool]) -> None:
    requeued = await connection.execute(
        update(episodes)
        .where(RUNNING, which)
        .values(status="queued", worker=None, fence=episodes.c.fence + 1)
    )
    if requeued.rowcount:
        await notify(connection, QUEUE)
