"""What the deployment is doing now, as any of its servers can read it."""

from sqlalchemy import func, select, union_all

from rollout.store.database import Connection
from rollout.store.overview import Rows, paged
from rollout.store.schema.episodes import QUEUED, RUNNING, attempts, episodes, workers
from rollout.store.schema.policies import policy_versions
from rollout.store.schema.runs import runs

ALIVE = workers.c.expires > func.now()


async def engines(connection: Connection) -> Rows:
    """For each policy that has workers, the engines of its latest run."""
    policy = workers.c.policy
    latest = select(runs.c.engine).where(runs.c.policy == policy).order_by(runs.c.id.desc())
    version = select(func.max(policy_versions.c.version)).where(policy_versions.c.policy == policy)
    query = select(
        policy,
        latest.limit(1).scalar_subquery().label("engine"),
        version.scalar_subquery().label("version"),
        func.sum(workers.c.slots).label("slots"),
    )
    return (await connection.execute(query.where(ALIVE).group_by(policy).order_by(policy))).all()


async def list_workers(connection: Connection, name: str, page: int, size: int) -> Rows:
    load = select(func.count()).where(RUNNING, episodes.c.worker == workers.c.id)
    query = select(workers, load.scalar_subquery().label("load"), ALIVE.label("alive"))
    named = query.where(workers.c.id.icontains(name, autoescape=True))
    return await paged(connection, named.order_by(workers.c.id), page, size)


async def sandboxes(connection: Connection) -> Rows:
    """Running episodes by their sandbox's backend, which is None while they wait for one."""
    backend = func.split_part(attempts.c.sandbox, "/", 1).label("backend")
    query = (
        select(backend, func.count().label("episodes"))
        .select_from(episodes.outerjoin(attempts, attempts.c.id == episodes.c.attempt_id))
        .where(RUNNING)
    )
    return (await connection.execute(query.group_by("backend").order_by("backend"))).all()


async def queue(connection: Connection) -> Rows:
    """For each run that has any, its queued and running episodes."""
    columns = episodes.c["run_id", "status"]
    live = union_all(select(*columns).where(QUEUED), select(*columns).where(RUNNING)).subquery()
    counts = (func.count().filter(live.c.status == s).label(s) for s in ("queued", "running"))
    query = select(runs.c.name, *counts).join_from(live, runs, runs.c.id == live.c.run_id)
    return (await connection.execute(query.group_by(runs.c.id).order_by(runs.c.id))).all()
