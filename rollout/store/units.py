"""Forms the unit of a finished group: its episodes that were not lost to a fault."""

from msgspec import msgpack
from sqlalchemy import insert, select

from rollout.records.unit import Sample
from rollout.store.database import Connection
from rollout.store.runs import Run
from rollout.store.schema.delivery import units
from rollout.store.schema.episodes import episodes


async def close_group(connection: Connection, run: Run, group_id: int) -> None:
    rows = await connection.execute(
        select(*episodes.c["id", "attempt_id", "reward", "oldest_version"])
        .where(episodes.c.group_id == group_id, episodes.c.status.in_(["completed", "truncated"]))
        .order_by(episodes.c.id)
    )
    samples = [Sample(*row) for row in rows]
    versions = [each.oldest_version for each in samples if each.oldest_version is not None]
    await connection.execute(
        insert(units).values(
            run_id=run.id,
            group_id=group_id,
            samples=msgpack.encode(samples),
            oldest_version=min(versions, default=None),
            state="ready" if samples else "failed",
        )
    )
