"""The `Audits` service."""

from collections.abc import AsyncIterable, AsyncIterator
from typing import Any

import msgspec

from rollout.audit import revision
from rollout.records.audit import EpisodeAudit
from rollout.records.errors import NotFound
from rollout.server.backend import Backend
from rollout.server.parts import MESSAGE_BYTES
from rollout.store import audits, runs
from rollout.v1 import audits_pb2 as pb
from rollout.v1.audits_pb2_grpc import AuditsServicer


class Audits(AuditsServicer):
    def __init__(self, backend: Backend) -> None:
        self._database, self._gate = backend.database, backend.gate
        self._settings = backend.settings

    async def List(self, request: pb.AuditsRequest, context: Any) -> AsyncIterator[pb.AuditPage]:
        run = await self._database.transact(runs.find, request.run)
        async for page in _pages(
            each.report() async for each in audits.of_run(self._database, run)
        ):
            yield page

    async def Repeat(self, request: pb.AuditsRequest, context: Any) -> AsyncIterator[pb.AuditPage]:
        run = await self._database.transact(runs.find, request.run)
        async for page in _pages(revision.repeat(self._database, run, self._settings)):
            yield page

    async def Review(self, request: pb.ReviewRequest, context: Any) -> pb.EpisodeAudit:
        episode = request.episode_id
        if not (episode.isdecimal() and len(episode) < 19):
            raise NotFound(f"there is no episode '{episode}'")
        authorization = dict(context.invocation_metadata()).get("authorization", "")
        by = await self._gate.name_of(authorization) or f"{request.by or 'someone'} (no token)"
        decision = (int(episode), request.finding_key, request.decision)
        return _message(
            await revision.review(self._database, *decision, by=by, reason=request.reason)
        )


def _message(episode: EpisodeAudit) -> pb.EpisodeAudit:
    return pb.EpisodeAudit(**msgspec.to_builtins(episode))


async def _pages(episodes: AsyncIterable[EpisodeAudit]) -> AsyncIterator[pb.AuditPage]:
    page, size = pb.AuditPage(), 0
    async for episode in episodes:
        page.episodes.append(message := _message(episode))
        if (size := size + message.ByteSize()) >= MESSAGE_BYTES:
            yield page
            page, size = pb.AuditPage(), 0
    yield page
