"""The `Training` service."""

import asyncio
import re
from typing import Any

import msgspec

from rollout.engines.checkpoints import checkpoint_weights
from rollout.records.errors import Conflict, InvalidInput
from rollout.server.backend import Backend
from rollout.store import admission, delivery, runs
from rollout.store.accounts import accounts
from rollout.tokens.publisher import Publisher
from rollout.v1 import training_pb2 as pb
from rollout.v1.training_pb2_grpc import TrainingServicer

KEY = re.compile(r"[0-9A-Za-z]{8,64}")


class Training(TrainingServicer):
    def __init__(self, backend: Backend) -> None:
        self._backend, self._database = backend, backend.database

    async def Publish(self, request: pb.PublishRequest, context: Any) -> pb.PolicyVersion:
        publisher, run_id = await self._publisher(request.run)
        settings = self._backend.settings
        roots = settings.checkpoint_roots or [settings.home / "checkpoints"]
        key = _checked(request.key)
        weights = await asyncio.to_thread(checkpoint_weights, request.folder, roots, key)
        return pb.PolicyVersion(version=await publisher.publish(weights, run_id))

    async def BeginUpdate(self, request: pb.UpdateRequest, context: Any) -> pb.PolicyVersion:
        publisher, run_id = await self._publisher(request.run)
        return pb.PolicyVersion(version=await publisher.begin(run_id))

    async def EndUpdate(self, request: pb.UpdateRequest, context: Any) -> pb.PolicyVersion:
        publisher, run_id = await self._publisher(request.run)
        label = f"rollout-{_checked(request.key)}" if request.key else None
        return pb.PolicyVersion(version=await publisher.end(label, run_id))

    async def Rewind(self, request: pb.RewindRequest, context: Any) -> pb.Rewound:
        run = await self._find(request.run)
        return pb.Rewound(groups=await self._database.transact(delivery.rewind, run, request.step))

    async def SetPaused(self, request: pb.PauseRequest, context: Any) -> pb.Paused:
        run = await self._find(request.run)
        await self._database.transact(admission.set_pace, run, paused=request.paused)
        return pb.Paused()

    async def GetAccounts(self, request: pb.AccountsRequest, context: Any) -> pb.Accounts:
        counted = await self._database.transact(accounts, await self._find(request.run))
        return pb.Accounts(json=msgspec.json.encode(counted).decode())

    async def _find(self, name: str) -> runs.Run:
        return await self._database.transact(runs.find, name)

    async def _publisher(self, name: str) -> tuple[Publisher, int | None]:
        policy, run = self._backend.services.policy, await self._find(name) if name else None
        if run and run.policy != policy.name:
            raise Conflict(f"the run was played by {run.policy}, not by {policy.name}")
        return policy.publisher, run.id if run else None


def _checked(key: str) -> str:
    if not KEY.fullmatch(key):
        raise InvalidInput("'key' must be 8 to 64 letters and digits")
    return key
