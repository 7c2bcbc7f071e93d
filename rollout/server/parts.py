"""Packs the parts of episodes into messages that stay under gRPC's default limit."""

from collections.abc import AsyncIterable, AsyncIterator

from rollout.client.wire import parts_of
from rollout.records.episode import Episode
from rollout.v1.episode_pb2 import Part

MESSAGE_BYTES = 1 << 20


async def packed(episodes: AsyncIterable[Episode]) -> AsyncIterator[list[Part]]:
    parts: list[Part] = []
    size = 0
    async for episode in episodes:
        for part in parts_of(episode):
            parts.append(part)
            if (size := size + part.ByteSize()) >= MESSAGE_BYTES:
                yield parts
                parts, size = [], 0
    if parts:
        yield parts
