"""The files that agents left. A run holds each distinct delta once, under its digest."""

import asyncio
from dataclasses import dataclass

import zstandard
from msgspec import msgpack
from sqlalchemy import select, update
from sqlalchemy.dialects.postgresql import insert

from rollout.records.errors import NotFound
from rollout.records.task import Task
from rollout.store.database import Connection
from rollout.store.schema.episodes import episodes
from rollout.store.schema.runs import TASK_OF_GROUP, groups, tasks
from rollout.store.schema.seals import deltas, seals
from sandboxes.delta import Delta

_decode = msgpack.Decoder(Delta).decode


@dataclass(frozen=True, slots=True)
class Left:
    """What an episode's agent left. Both deltas are empty if its sandbox could not be read."""

    attempt_id: int
    task: Task
    changes: Delta
    artifacts: Delta
    diff: bytes | None


async def save(connection: Connection, /, run_id: int, attempt_id: int, **columns: Delta) -> None:
    """Keep an attempt's `changes` and `artifacts`."""
    digests = {}
    for column, delta in columns.items():
        digests[column], content = await asyncio.to_thread(_pack, delta)
        row = {"run_id": run_id, "digest": digests[column], "content": content}
        await connection.execute(insert(deltas).on_conflict_do_nothing(), row)
    await connection.execute(update(seals).where(seals.c.attempt_id == attempt_id).values(digests))


async def save_diff(connection: Connection, attempt_id: int, diff: bytes) -> None:
    row = update(seals).where(seals.c.attempt_id == attempt_id)
    await connection.execute(row.values(diff=await asyncio.to_thread(zstandard.compress, diff)))


async def of_episode(connection: Connection, episode_id: int) -> Left:
    found = await connection.execute(
        select(seals, episodes.c.run_id, tasks.c.body)
        .select_from(episodes.join(groups).join(tasks, TASK_OF_GROUP))
        .join(seals, seals.c.attempt_id == episodes.c.attempt_id)
        .where(episodes.c.id == episode_id, episodes.c.outcome.is_not(None))
    )
    if not (row := found.first()):
        raise NotFound(f"there is no episode {episode_id} that has ended in a sandbox")

    async def read(digest: str | None) -> Delta:
        named = (deltas.c.run_id == row.run_id) & (deltas.c.digest == digest)
        content = digest and await connection.scalar(select(deltas.c.content).where(named))
        return (
            _decode(await asyncio.to_thread(zstandard.decompress, content)) if content else Delta()
        )

    task, diff = Task.model_validate_json(row.body), row.diff and zstandard.decompress(row.diff)
    return Left(row.attempt_id, task, await read(row.changes), await read(row.artifacts), diff)


def _pack(delta: Delta) -> tuple[str, bytes]:
    return delta.digest, zstandard.compress(msgpack.encode(delta), 1)
