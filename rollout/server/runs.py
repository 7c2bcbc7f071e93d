"""The `Runs` service."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Any

from msgspec import structs

from rollout.records.errors import Conflict
from rollout.server.backend import Backend
from rollout.server.parts import packed
from rollout.server.submission import submit
from rollout.store import attempts, episodes, runs
from rollout.store.signals import run_topic
from rollout.tokens.verify import usual_tolerance, verify_segment
from rollout.v1 import runs_pb2 as pb
from rollout.v1.runs_pb2_grpc import RunsServicer

WATCH_SHARE = 0.05  # of the time, at most, goes into counting for one watcher


class Runs(RunsServicer):
    def __init__(self, backend: Backend) -> None:
        self._backend, self._database = backend, backend.database

    async def Submit(self, requests: AsyncIterator[pb.SubmitRequest], context: Any) -> pb.Run:
        return await self._status(await submit(self._backend, aiter(requests)))

    async def Get(self, request: pb.RunName, context: Any) -> pb.Run:
        return await self._status(await self._find(request.name))

    async def Watch(self, request: pb.RunName, context: Any) -> AsyncIterator[pb.Run]:
        run, sent = await self._find(request.name), None
        with self._database.signals.subscribe(run_topic(run.id)) as waiter:
            while True:
                began = time.monotonic()
                status = await self._status(run)
                took = time.monotonic() - began
                if status != sent:
                    yield (sent := status)
                if status.state != "running":
                    return
                await asyncio.sleep(min(took / WATCH_SHARE, 1))
                await waiter.changed()

    async def List(self, request: pb.ListRequest, context: Any) -> AsyncIterator[pb.Run]:
        for run in await self._database.transact(runs.newest_first):
            yield await self._status(run)

    async def Cancel(self, request: pb.RunName, context: Any) -> pb.Run:
        run = await self._find(request.name)
        await self._database.transact(attempts.cancel_run, run)
        return await self._status(run)

    async def Episodes(
        self, request: pb.EpisodesRequest, context: Any
    ) -> AsyncIterator[pb.EpisodesResponse]:
        run = await self._find(request.run)
        ended = episodes.of_run(
            self._database, run, heads_only=request.heads_only, text=request.conversations
        )
        async for message in packed(ended, pb.EpisodesResponse):
            yield message

    async def Verify(
        self, request: pb.VerifyRequest, context: Any
    ) -> AsyncIterator[pb.Verification]:
        run, policy = await self._find(request.run), self._backend.services.policy
        if run.policy != policy.name:
            raise Conflict(f"the run was played by {run.policy}, not by {policy.name}")
        policy.check(run.options)
        if run.options.truncates or run.options.penalises:
            raise Conflict("logprobs under top-k, top-p or penalties cannot be scored again")
        version = await policy.version_of((await policy.engine.describe()).label)
        given = request.HasField("tolerance")
        tolerance = request.tolerance if given else await usual_tolerance(policy)
        async for episode in episodes.of_run(self._database, run):
            for number, segment in enumerate(episode.segments):
                result = await verify_segment(
                    policy,
                    segment,
                    version=version,
                    temperature=run.options.temperature,
                    tolerance=tolerance,
                )
                yield pb.Verification(
                    episode_id=episode.episode_id,
                    segment=number,
                    tolerance=tolerance,
                    **asdict(result),
                )

    async def _find(self, name: str) -> runs.Run:
        return await self._database.transact(runs.find, name)

    async def _status(self, run: runs.Run) -> pb.Run:
        return pb.Run(**structs.asdict(await self._database.transact(runs.status, run)))
