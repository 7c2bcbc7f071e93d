"""The `Sessions` service."""

import math
from dataclasses import replace
from typing import Any

from msgspec import msgpack

from rollout.audit import Auditor, final_audit
from rollout.gateway.outside import OutsideSessions
from rollout.gateway.routes import PREFIX, new_key
from rollout.grading import grade, needs_files
from rollout.grading.bench import Work
from rollout.records.audit import SELF_REPORTED, UNSEALED
from rollout.records.episode import Grade, Outcome, Usage
from rollout.records.errors import Conflict, InvalidInput, LeaseLost
from rollout.server.backend import Backend
from rollout.store import attempts, runs, sessions
from rollout.store.access import digest_of
from rollout.store.sessions import Stored
from rollout.v1 import sessions_pb2 as pb
from rollout.v1.sessions_pb2_grpc import SessionsServicer
from sandboxes.delta import Delta
from sandboxes.spec import Spec

MAX_LEASE_SECONDS = 7 * 86400
PUBLIC_FIELDS = {"id", "prompt", "metadata", "agent", "harness", *Spec.model_fields}


class Sessions(SessionsServicer):
    def __init__(self, backend: Backend) -> None:
        self._backend, self._transact = backend, backend.database.transact

    async def Open(self, request: pb.OpenRequest, context: Any) -> pb.OpenResponse:
        run, key = await self._transact(runs.find, request.run), new_key()
        outside = self._outside(run)
        if not run.options.outside:
            raise Conflict(f"workers play the run '{run.name}'; submit one with outside=True")
        if not 0 < request.lease_seconds <= MAX_LEASE_SECONDS:
            raise InvalidInput(f"'lease_seconds' must be above 0 and at most {MAX_LEASE_SECONDS}")
        opened = await self._transact(sessions.begin, run, digest_of(key), request.lease_seconds)
        if not opened:
            return pb.OpenResponse()
        name, lease = opened
        session = pb.Session(
            id=name,
            episode_id=str(lease.hold.episode_id),
            task_json=lease.task.model_dump_json(include=PUBLIC_FIELDS, exclude_defaults=True),
            url=f"{outside.base_url}{PREFIX}/{name}",
            key=key,
        )
        return pb.OpenResponse(session=session)

    async def Finish(self, request: pb.FinishRequest, context: Any) -> pb.FinishResponse:
        stored = await self._transact(sessions.find, request.id)
        self._outside(stored.lease.run)
        if not math.isfinite(request.reward):
            raise InvalidInput("'reward' must be a finite number")
        if needs_files(stored.lease.task) and not (request.HasField("reward") or request.fault):
            raise InvalidInput("this task's grader needs the agent's files; give a reward")
        if packed := await self._transact(sessions.outcome_of, stored):
            return _response(msgpack.decode(packed, type=Outcome))
        try:
            lease = replace(stored.lease, hold=await self._transact(sessions.close, request.id))
            if not request.fault:
                return _response(await self._conclude(stored._replace(lease=lease), request))
            await self._transact(attempts.fail, lease, request.fault, retry=True)
        except LeaseLost:
            pass  # it expired or met a fault, and its episode has gone back to the queue
        return pb.FinishResponse(status="failed")

    async def _conclude(self, stored: Stored, request: pb.FinishRequest) -> Outcome:
        lease, services = stored.lease, self._backend.services
        session = await self._outside(lease.run).whole(request.id, stored)
        ending = session.ending(request.answer if request.HasField("answer") else None)
        log, options = session.collector.log, session.collector.options
        earned = Grade(request.reward, "posted by the harness")
        if not request.HasField("reward"):
            earned = await grade(lease.task, Work(ending.answer, Delta()), services.grading)
        auditor = Auditor(lease.task, caveats=(SELF_REPORTED, UNSEALED))
        earned, audit = await final_audit(auditor, log, earned, options, services.auditing)
        outcome = Outcome(ending, earned, audit, Usage.of(log))
        await self._transact(attempts.finish, lease, outcome, log)
        services.meter.episode(outcome, log)
        return outcome

    def _outside(self, run: runs.Run) -> OutsideSessions:
        if run.policy != (policy := self._backend.services.policy.name):
            raise Conflict(f"the run belongs to {run.policy}, and this server has {policy}")
        return self._backend.services.outside


def _response(outcome: Outcome) -> pb.FinishResponse:
    return pb.FinishResponse(status=outcome.ending.status, reward=outcome.grade.reward)
