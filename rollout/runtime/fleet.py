"""Workers as Ray actors. Ray places and restarts them; this asks for as many as the queue needs.

The actors end with the process that made them, and their episodes pass on like any others.
"""

import asyncio
import logging
import math
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from rollout.records.errors import InvalidInput, Unavailable
from rollout.records.settings import Settings
from rollout.runtime.actor import WorkerActor
from rollout.runtime.wiring import open_store
from rollout.store import queue

log = logging.getLogger(__name__)

TICK_SECONDS = 2
HANDOVER_SECONDS = 15  # beyond `drain_seconds`


@dataclass(eq=False, slots=True)
class _Member:
    actor: Any
    work: asyncio.Future[None]
    load: int = 0
    busy_at: float = field(default_factory=time.monotonic)
    leaving: bool = False
    asking: asyncio.Future[int] | None = None


def workers_wanted(episodes: int, settings: Settings) -> int:
    needed = math.ceil(episodes / settings.concurrency)
    return min(max(needed, settings.min_workers), settings.max_workers)


class Fleet:
    def __init__(self, settings: Settings, only_run: str | None = None) -> None:
        if not (settings.database_url and settings.engine):
            raise InvalidInput("Ray workers need ROLLOUT_DATABASE_URL and --engine, to share them")
        try:
            import ray
        except ImportError:
            raise InvalidInput("install the `ray` extra to run workers on Ray") from None
        try:
            ray.init(settings.ray_address, logging_level=logging.WARNING)
        except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
            raise Unavailable(f"cannot join Ray at {settings.ray_address}: {error}") from error
        self._ray: Any = ray
        self._settings, self._only_run = settings, only_run
        self._actors = self._ray.remote(
            num_cpus=settings.worker_cpus,
            max_restarts=-1,
            max_task_retries=-1,
            scheduling_strategy="SPREAD",
        )(WorkerActor)
        self._members: list[_Member] = []
        self._draining = asyncio.Event()

    async def run(self) -> None:
        try:
            async with open_store(self._settings) as database:
                while not self._draining.is_set():
                    policy = self._settings.model or ""
                    self._scale(await database.transact(queue.waiting, policy, self._only_run))
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._draining.wait(), TICK_SECONDS)
        finally:
            await self._dismiss_all()
            self._ray.shutdown()

    def drain(self) -> None:
        """End `run` once every actor has finished its episodes or handed them over."""
        self._draining.set()

    def _scale(self, waiting: int) -> None:
        for member in list(self._members):
            self._look_at(member)
        staying = [member for member in self._members if not member.leaving]
        wanted = workers_wanted(waiting + sum(member.load for member in staying), self._settings)
        for _ in range(wanted - len(staying)):
            actor = self._actors.remote(self._settings, self._only_run)
            self._members.append(_Member(actor, asyncio.ensure_future(actor.run.remote())))
        long_ago = time.monotonic() - self._settings.worker_idle_seconds
        idle = [member for member in staying if member.busy_at < long_ago and not member.load]
        for member in idle[::-1][: max(len(staying) - wanted, 0)]:
            self._dismiss(member)

    def _look_at(self, member: _Member) -> None:
        """Never waits: an actor may be frozen, or still without a node."""
        if member.work.done():
            if error := member.work.exception():
                log.warning("replacing a worker: %s", error)
            self._ray.kill(member.actor)
            self._members.remove(member)
            return
        if not member.asking or member.asking.done():
            member.load = 0
            if member.asking and not member.asking.exception():
                member.load = member.asking.result()
            member.asking = asyncio.ensure_future(member.actor.load.remote())
        if member.load:
            member.busy_at = time.monotonic()

    def _dismiss(self, member: _Member) -> None:
        member.leaving = True
        member.actor.drain.remote()
        patience = self._settings.drain_seconds + HANDOVER_SECONDS
        asyncio.get_running_loop().call_later(patience, self._end, member)

    def _end(self, member: _Member) -> None:
        if not member.work.done():
            self._ray.kill(member.actor)

    async def _dismiss_all(self) -> None:
        for member in self._members:
            self._dismiss(member)
        if work := [member.work for member in self._members]:
            await asyncio.wait(work, timeout=self._settings.drain_seconds + HANDOVER_SECONDS)
        for member in self._members:
            member.work.cancel()
