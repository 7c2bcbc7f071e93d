"""Packs the parts of episodes into messages that stay under gRPC's default limit."""

from collections.abc import AsyncIterable, AsyncIterator
from typing import TypeVar

from rollout.client.wire import parts_of
from rollout.records.episode import Episode
from rollout.v1.batches_pb2 import PullResponse
from rollout.v1.runs_pb2 import EpisodesResponse

M = TypeVar("M", PullResponse, EpisodesResponse)

MESSAGE_BYTES = 1 << 20


async def packed(episodes: AsyncIterable[Episode], kind: type[M]) -> AsyncIterator[M]:
    message, size = kind(), 0
    async for episode in episodes:
        for part in parts_of(episode):
            if (size := size + message.parts.add(**part).ByteSize()) >= MESSAGE_BYTES:
                yield message
                message, size = kind(), 0
    if message.parts:
        yield message
