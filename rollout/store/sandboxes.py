"""What the queue says about sandboxes: which will be wanted, and which are in use."""

import secrets
from collections.abc import Collection

from sqlalchemy import func, select, true, tuple_
from sqlalchemy.dialects.postgresql import insert

from rollout.store.database import Connection
from rollout.store.queue import WorkerCard
from rollout.store.schema.deployment import deployment
from rollout.store.schema.episodes import QUEUED, RUNNING, attempts, episodes, workers
from rollout.store.schema.runs import groups, runs, tasks
from sandboxes.pool import InUse

TaskKey = tuple[int, int]
"""A run's id, and a task's position in it."""

MAX_LOOKAHEAD = 512


async def deployment_id(connection: Connection) -> str:
    new = insert(deployment).values(id=secrets.token_hex(8))
    await connection.execute(new.on_conflict_do_nothing())
    return str(await connection.scalar(select(deployment.c.id)))


async def in_use(connection: Connection) -> InUse:
    """The registered workers, and the sandboxes that unfinished episodes may go on in."""
    current = select(attempts.c.sandbox).join_from(
        episodes, attempts, attempts.c.id == episodes.c.attempt_id
    )
    handles = await connection.scalars(current.where(QUEUED | RUNNING))
    return InUse(set(await connection.scalars(select(workers.c.id))), set(handles))


async def upcoming(
    connection: Connection, worker: WorkerCard, each: int
) -> tuple[list[TaskKey], int]:
    """The tasks of the episodes to be claimed next, `each` per worker, and how many share them."""
    peers = select(func.count()).where(workers.c.policy == worker.policy)
    sharing = max(await connection.scalar(peers) or 0, 1)
    limit = min(each * sharing, MAX_LOOKAHEAD)
    first = (
        select(episodes.c.id, episodes.c.group_id, episodes.c.attempt_id)
        .where(episodes.c.run_id == runs.c.id, QUEUED)
        .order_by(episodes.c.id)
        .limit(limit)
        .lateral()
    )
    turn = func.row_number().over(partition_by=runs.c.id, order_by=first.c.id)
    query = (
        select(groups.c.run_id, groups.c.position)
        .join_from(runs, first, true())
        .join(groups, groups.c.id == first.c.group_id)
        .where(runs.c.policy == worker.policy, runs.c.state == "active")
        .where(first.c.attempt_id.is_(None))
        .order_by(turn)
        .limit(limit)
    )
    if worker.only_run:
        query = query.where(runs.c.name == worker.only_run)
    return [(run_id, position) for run_id, position in await connection.execute(query)], sharing


async def task_bodies(connection: Connection, keys: Collection[TaskKey]) -> dict[TaskKey, bytes]:
    key = tuple_(tasks.c.run_id, tasks.c.position)
    rows = await connection.execute(
        select(*tasks.c["run_id", "position", "body"]).where(key.in_(keys))
    )
    return {(run_id, position): body for run_id, position, body in rows}
