"""The map from the labels that engines give their weights to integer versions."""

from sqlalchemy import func, insert, select

from rollout.store.database import Connection
from rollout.store.schema.runs import policy_versions as versions


async def version_of(connection: Connection, policy: str, label: str) -> int:
    """A label that has not been seen before becomes the policy's next version."""
    await connection.execute(select(func.pg_advisory_xact_lock(func.hashtext(policy))))
    mine = versions.c.policy == policy
    known: int | None = await connection.scalar(
        select(versions.c.version).where(mine, versions.c.label == label)
    )
    if known is not None:
        return known
    count = (await connection.execute(select(func.count()).where(mine))).scalar_one()
    await connection.execute(insert(versions).values(policy=policy, version=count, label=label))
    return count


async def current_version(connection: Connection, policy: str) -> int:
    newest = select(func.max(versions.c.version)).where(versions.c.policy == policy)
    return await connection.scalar(newest) or 0
