"""The worker: claims episodes while it has room, and sees that each one's end is recorded."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress

from rollout.records.errors import (
    EngineFault,
    EngineRejected,
    Fault,
    LeaseLost,
    RolloutError,
)
from rollout.runtime.episode import run_episode
from rollout.runtime.services import Services
from rollout.store import attempts, queue, runs
from rollout.store.journal import Hold
from rollout.store.queue import Lease, WorkerCard
from rollout.store.signals import LEASES, QUEUE, Waiter
from sandboxes.errors import SandboxError, SandboxFault

log = logging.getLogger(__name__)

ENGINE_FAILURES_TO_HALT = 3  # in a row, within one run


class Worker:
    def __init__(self, card: WorkerCard, services: Services) -> None:
        self._card, self._services, self._database = card, services, services.database
        self._playing: dict[Hold, asyncio.Task[None]] = {}
        self._engine_failures: Counter[int] = Counter()
        self._claiming = asyncio.Lock()  # so that a heartbeat never sees half of a claim

    async def run(self) -> None:
        """Work until cancelled, then hand the unfinished episodes back."""
        await self._database.transact(queue.heartbeat, self._card)
        try:
            async with asyncio.TaskGroup() as self._tasks:
                self._tasks.create_task(self._keep_leases())
                self._tasks.create_task(self._claim())
        finally:
            with suppress(TimeoutError):  # the lease will pass by itself
                async with asyncio.timeout(5):
                    await self._database.transact(queue.retire, self._card)

    async def _claim(self) -> None:
        with self._database.signals.subscribe(QUEUE) as waiter:
            while True:
                if (room := self._card.slots - len(self._playing)) > 0:
                    async with self._claiming:
                        leases = await self._database.transact(queue.claim, self._card, room)
                        for lease in leases:
                            self._start(lease, waiter)
                    if leases:
                        continue
                await waiter.changed()

    def _start(self, lease: Lease, waiter: Waiter) -> None:
        def free_slot(_: object) -> None:
            del self._playing[lease.hold]
            waiter.set()

        self._playing[lease.hold] = task = self._tasks.create_task(self._play(lease))
        task.add_done_callback(free_slot)

    async def _keep_leases(self) -> None:
        """Stop the episodes that are no longer ours, and give back any that we do not know."""
        with self._database.signals.subscribe(LEASES) as waiter:
            while True:
                await waiter.changed(self._card.lease_seconds / 4)
                async with self._claiming:
                    known = set(self._playing)
                    held = await self._database.transact(queue.heartbeat, self._card)
                for hold in self._playing.keys() - held:
                    self._playing[hold].cancel()
                if strays := held - known:  # from a claim whose reply was lost
                    await self._database.transact(queue.release, strays)

    async def _play(self, lease: Lease) -> None:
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
        log.warning("episode %d: %s", lease.hold.episode_id, cause, exc_info=not expected)
        retry = isinstance(error, Fault | SandboxFault) or not expected
        if isinstance(error, EngineFault | EngineRejected):
            self._engine_failures[lease.run.id] += 1
            if self._engine_failures[lease.run.id] >= ENGINE_FAILURES_TO_HALT:
                await self._database.transact(runs.halt, lease.run.id, cause)
        await self._database.transact(attempts.fail, lease, cause, retry=retry)
