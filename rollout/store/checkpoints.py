"""What the next holder of an episode needs, beside the log, to go on with its attempt."""

import zstandard
from msgspec import Struct, msgpack
from sqlalchemy import select, update

from rollout.records.episode import Ending, Grade
from rollout.records.errors import LeaseLost
from rollout.store import attempts
from rollout.store.database import Connection
from rollout.store.journal import Hold
from rollout.store.schema.episodes import LIVE, episodes
from sandboxes.delta import Delta, Listing
from sandboxes.seal.evidence import Evidence


class Playing(Struct, frozen=True, tag=True):
    """The agent is at work, in a sandbox that outlives its worker."""

    sandbox: str
    start: Listing | None  # None if the task has no roots
    sandbox_seconds: float


class Played(Struct, frozen=True, tag=True):
    """The agent has ended, and its sandbox is no longer needed."""

    ending: Ending
    delta: Delta | None  # None if the agent wrecked its sandbox
    evidence: Evidence
    sandbox_seconds: float
    grade: Grade | None = None  # if it was graded in its own sandbox


Checkpoint = Playing | Played

_decode = msgpack.Decoder(Checkpoint).decode


def pack(checkpoint: Checkpoint) -> bytes:
    return zstandard.compress(msgpack.encode(checkpoint), 1)


def unpack(packed: bytes) -> Checkpoint:
    checkpoint: Checkpoint = _decode(zstandard.decompress(packed))
    return checkpoint


async def begin(connection: Connection, hold: Hold, sandbox: str, packed: bytes | None) -> int:
    """Start a new attempt, and return its id. One with no checkpoint cannot be taken over."""
    return await attempts.begin(connection, hold, sandbox, checkpoint=packed, takeovers=0)


async def save(connection: Connection, hold: Hold, packed: bytes | None) -> None:
    await attempts.update_held(connection, hold, checkpoint=packed)


async def take_over(connection: Connection, hold: Hold) -> tuple[bytes | None, int]:
    """The checkpoint, and how often the attempt has now changed hands."""
    await attempts.update_held(connection, hold, takeovers=episodes.c.takeovers + 1)
    found = select(episodes.c.checkpoint, episodes.c.takeovers)
    packed, count = (await connection.execute(found.where(episodes.c.id == hold.episode_id))).one()
    return packed, count


async def confirm(connection: Connection, hold: Hold) -> None:
    fence = select(episodes.c.fence).where(episodes.c.id == hold.episode_id)
    if await connection.scalar(fence) != hold.fence:
        raise LeaseLost(f"episode {hold.episode_id} has moved on")


async def give_up(connection: Connection, hold: Hold, attempt_id: int) -> bool:
    """Keep the attempt from being resumed. False if it has already passed to another worker."""
    current = (episodes.c.id == hold.episode_id) & (episodes.c.attempt_id == attempt_id) & LIVE
    held = update(episodes).where(current, episodes.c.fence == hold.fence)
    if (await connection.execute(held.values(checkpoint=None))).rowcount:
        return True
    return not await connection.scalar(select(1).where(current))
