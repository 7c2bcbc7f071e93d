"""The worker: claims episodes while it has room, and sees that each one's end is recorded."""

import asyncio
import logging
import resource
import socket
import time
from collections import Counter
from contextlib import suppress

from rollout.records.errors import EngineFault, EngineRejected, Fault, LeaseLost, RolloutError
from rollout.records.settings import Settings
from rollout.runtime.episode import run_episode
from rollout.runtime.logs import subject
from rollout.runtime.presence import presence
from rollout.runtime.sandboxes import reap, tend
from rollout.runtime.services import Services
from rollout.store import attempts, queue, runs
from rollout.store.journal import Hold
from rollout.store.queue import Lease, WorkerCard
from rollout.store.signals import LEASES, QUEUE, Waiter
from sandboxes.errors import SandboxError, SandboxFault

log = logging.getLogger(__name__)

ENGINE_FAILURES_TO_HALT = 3  # in a row, within one run
CLAIM_AT_ONCE = 128  # so that a claim is short, and workers share a new run
FLUSH_SECONDS = 2
FAREWELL_SECONDS = 5


class Worker:
    def __init__(self, settings: Settings, services: Services, only_run: str | None = None) -> None:
        self._settings, self._services, self._database = settings, services, services.database
        self._card = WorkerCard(
            id=services.sandboxes.owner,
            host="" if only_run else socket.gethostname(),
            policy=services.policy.name,
            slots=settings.concurrency,
            lease_seconds=settings.worker_lease,
            only_run=only_run,
        )
        self._playing: dict[Hold, asyncio.Task[None]] = {}
        self._engine_failures: Counter[int] = Counter()
        self._claiming = asyncio.Lock()  # so that a heartbeat never sees half of a claim
        self._draining = asyncio.Event()

    @property
    def load(self) -> int:
        return len(self._playing)

    async def run(self) -> None:
        """Work until drained, which hands episodes over, or cancelled, which starts them anew."""
        _allow_many_connections()
        try:
            with presence(self._settings.home, self._card.id) as dead:
                await self._database.transact(queue.register, self._card, dead)
                await self._work()
        finally:
            with suppress(TimeoutError):  # the lease will pass by itself
                async with asyncio.timeout(FAREWELL_SECONDS):
                    await self._database.transact(queue.retire, self._card)
                    await self._services.meter.flush(self._database)
                    await reap(self._services.sandboxes, self._database)

    def drain(self) -> None:
        """Claim no more, and end `run` once every episode has ended or been handed over."""
        self._draining.set()

    async def _work(self) -> None:
        async with asyncio.TaskGroup() as self._tasks:
            tending = tend(self._services.sandboxes, self._database, self._card)
            chores = [self._keep_leases(), self._claim(), self._report(), tending]
            running = [self._tasks.create_task(chore) for chore in chores]
            await self._draining.wait()
            async with self._claiming:
                log.info("draining %d episodes", self.load)
            if self._playing:
                await asyncio.wait(self._playing.values(), timeout=self._settings.drain_seconds)
            async with self._claiming:
                for chore in running:
                    chore.cancel()
            # First, so that each attempt finds that it has been handed over, and leaves its box.
            await self._database.urgently(queue.retire, self._card)
            for task in self._playing.values():
                task.cancel()

    async def _claim(self) -> None:
        with self._database.signals.subscribe(QUEUE) as waiter:
            while True:
                async with self._claiming:
                    if self._draining.is_set():
                        return
                    leases: list[Lease] = []
                    if (room := min(self._card.slots - self.load, CLAIM_AT_ONCE)) > 0:
                        leases = await self._database.urgently(queue.claim, self._card, room)
                    for lease in leases:
                        self._start(lease, waiter)
                if not leases:
                    await waiter.changed()

    def _start(self, lease: Lease, waiter: Waiter) -> None:
        def free_slot(_: object) -> None:
            del self._playing[lease.hold]
            waiter.set()

        self._playing[lease.hold] = task = self._tasks.create_task(self._play(lease))
        task.add_done_callback(free_slot)

    async def _keep_leases(self) -> None:
        """Stop the episodes that are no longer ours, and give back any that we do not know."""
        card, last, doubt_until = self._card, time.monotonic(), 0.0
        with self._database.signals.subscribe(LEASES) as waiter:
            while True:
                async with self._claiming:
                    known = set(self._playing)
                    held, told_to_drain = await self._database.urgently(queue.heartbeat, card)
                for hold in known - held:
                    if (task := self._playing.get(hold)) and not task.cancelling():
                        task.cancel()
                if strays := held - known:  # from a claim whose reply was lost
                    await self._database.urgently(queue.release, strays)
                if told_to_drain:
                    self._draining.set()
                # What made this heartbeat late may have held up the others' too.
                if (now := time.monotonic()) - last > card.lease_seconds / 2:
                    doubt_until = now + card.lease_seconds / 2
                if (last := now) > doubt_until:
                    await self._database.urgently(queue.requeue_orphans)
                await waiter.changed(card.lease_seconds / 4)

    async def _report(self) -> None:
        while True:
            await asyncio.sleep(FLUSH_SECONDS)
            await self._services.meter.flush(self._database)

    async def _play(self, lease: Lease) -> None:
        subject.set((lease.run.name, lease.hold.episode_id))
        with suppress(LeaseLost):
            try:
                await run_episode(lease, self._services)
            except LeaseLost:
                raise
            except Exception as error:
                await self._record_fault(lease, error)
            else:
                self._engine_failures.pop(lease.run.id, None)

    async def _record_fault(self, lease: Lease, error: Exception) -> None:
        expected = isinstance(error, RolloutError | SandboxError)
        cause = str(error) if expected else f"{type(error).__name__}: {error}"
        retry = isinstance(error, Fault | SandboxFault) or not expected
        if isinstance(error, EngineFault | EngineRejected):
            self._engine_failures[lease.run.id] += 1
            if self._engine_failures[lease.run.id] >= ENGINE_FAILURES_TO_HALT:
                await self._database.transact(runs.halt, lease.run.id, cause)
        log.warning("%s", cause, exc_info=not expected)
        ended = await self._database.transact(attempts.fail, lease, cause, retry=retry)
        self._services.meter.count("faults", type(error).__name__)
        self._services.meter.count("episodes_ended", "failed", ended)


def _allow_many_connections() -> None:
    """An episode holds one to its sandbox and one to an engine, and the usual limit is 1,024."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS refuses "unlimited"
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
