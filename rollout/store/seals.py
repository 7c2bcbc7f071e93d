"""Each attempt's seal evidence."""

from collections.abc import Collection

import zstandard
from msgspec import msgpack
from sqlalchemy import select
from sqlalchemy.dialects.postgresql import insert

from rollout.store.database import Connection
from rollout.store.schema.episodes import episodes
from rollout.store.schema.seals import seals
from sandboxes.seal.evidence import Evidence

_decode = msgpack.Decoder(Evidence).decode
_new = insert(seals)
_SAVE = _new.on_conflict_do_update(seals.primary_key, set_={"evidence": _new.excluded.evidence})


async def save(connection: Connection, attempt_id: int, evidence: Evidence) -> None:
    packed = zstandard.compress(msgpack.encode(evidence), 1)
    await connection.execute(_SAVE, {"attempt_id": attempt_id, "evidence": packed})


async def of_attempt(connection: Connection, attempt_id: int) -> Evidence | None:
    found = select(seals.c.evidence).where(seals.c.attempt_id == attempt_id)
    packed = await connection.scalar(found)
    return _decode(zstandard.decompress(packed)) if packed else None


async def of_episodes(connection: Connection, ids: Collection[int]) -> dict[int, Evidence]:
    """That of each episode's latest attempt. An episode that never had a sandbox is left out."""
    found = await connection.execute(
        select(episodes.c.id, seals.c.evidence)
        .join(seals, seals.c.attempt_id == episodes.c.attempt_id)
        .where(episodes.c.id.in_(ids))
    )
    return {episode: _decode(zstandard.decompress(packed)) for episode, packed in found}
