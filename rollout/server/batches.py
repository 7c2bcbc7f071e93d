"""The `Batches` service."""

import secrets
from collections.abc import AsyncIterator
from typing import Any

from rollout.records.errors import Conflict, InvalidInput
from rollout.records.options.sampling import Sampling
from rollout.server.backend import Backend
from rollout.server.parts import packed
from rollout.store import accounts, delivery, runs
from rollout.store.samples import read_samples
from rollout.store.signals import run_topic
from rollout.v1 import batches_pb2 as pb
from rollout.v1.batches_pb2_grpc import BatchesServicer

MAX_GROUPS = 16384
MAX_LEASE_SECONDS = 7 * 24 * 3600


class Batches(BatchesServicer):
    def __init__(self, backend: Backend) -> None:
        self._database = backend.database

    async def Pull(self, request: pb.PullRequest, context: Any) -> AsyncIterator[pb.PullResponse]:
        if not 1 <= request.groups <= MAX_GROUPS:
            raise InvalidInput(f"'groups' must be from 1 to {MAX_GROUPS}")
        if not 0 < request.lease_seconds <= MAX_LEASE_SECONDS:
            raise InvalidInput(f"'lease_seconds' must be over 0 and at most {MAX_LEASE_SECONDS}")
        if not (names := request.consumer + request.key).isprintable() or len(names) > 512:
            raise InvalidInput("'consumer' and 'key' must be short, printable text")
        run = await self._database.transact(runs.find, request.run)
        if run.options.evaluation:
            raise Conflict(f"the run '{run.name}' is an evaluation; read it with `episodes`")
        if not (leased := await self._wait_for_lease(run, request)):
            return
        recalls = await self._database.transact(accounts.recalled, run)
        head = pb.BatchHead(
            batch_id=leased.batch_id,
            sampling_json=run.options.model_dump_json(include=set(Sampling.model_fields)),
            policy_version=leased.policy_version,
            recalled=list(dict.fromkeys(each.episode_id for each in recalls)),
        )
        yield pb.PullResponse(head=head)
        calls = not request.without_tool_calls
        samples = read_samples(self._database, run, leased.units, tool_calls=calls)
        async for message in packed(samples, pb.PullResponse):
            yield message

    async def Ack(self, request: pb.AckRequest, context: Any) -> pb.Done:
        step = request.step if request.HasField("step") else None
        await self._database.transact(delivery.acknowledge, request.batch_id, step)
        return pb.Done()

    async def Renew(self, request: pb.RenewRequest, context: Any) -> pb.Done:
        if not 0 <= request.lease_seconds <= MAX_LEASE_SECONDS:
            raise InvalidInput(f"'lease_seconds' must be from 0 to {MAX_LEASE_SECONDS}")
        await self._database.transact(delivery.renew, request.batch_id, request.lease_seconds)
        return pb.Done()

    async def _wait_for_lease(
        self, run: runs.Run, request: pb.PullRequest
    ) -> delivery.Leased | None:
        terms = (request.groups, request.lease_seconds, request.consumer)
        key = request.key or secrets.token_hex(8)
        with self._database.signals.subscribe(run_topic(run.id)) as waiter:
            while True:
                result = await self._database.transact(delivery.lease, run, *terms, key)
                if result != "wait":
                    return None if result == "exhausted" else result
                await waiter.changed()
