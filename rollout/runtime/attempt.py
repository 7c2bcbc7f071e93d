"""An attempt at an episode, which can pass from one worker to another in the middle.

A worker removes the attempt's sandbox only after a fenced write has said that nobody will need it,
so one that wakes from a freeze cannot take the sandbox from under its successor.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from rollout.grading import grade, in_place
from rollout.grading.bench import Work
from rollout.records.episode import Ending, Outcome
from rollout.records.errors import Fault
from rollout.records.log import Log
from rollout.runtime.seal import keep_files
from rollout.runtime.services import Services
from rollout.store import attempts, checkpoints
from rollout.store.checkpoints import Played, Playing
from rollout.store.journal import Journal, read_log
from rollout.store.queue import Lease
from sandboxes.delta import Delta, list_files, take_delta
from sandboxes.errors import SandboxWrecked
from sandboxes.sandbox import Sandbox

log = logging.getLogger(__name__)

MAX_TAKEOVERS = 20  # an episode that kills its worker must not do so for ever
GIVE_UP_SECONDS = 5


class Attempt:
    journal: Journal
    _playing: Playing

    def __init__(self, lease: Lease, services: Services) -> None:
        self._lease, self._services, self._transact = lease, services, services.database.transact
        self._resumable = False

    async def recover(self) -> Played | None:
        """Take over an attempt that was left unfinished. Return its work, if it got that far."""
        lease = self._lease
        if lease.attempt_id is None:
            return None
        packed, takeovers = await self._transact(checkpoints.take_over, lease.hold)
        if not packed:
            raise Fault("its worker was lost, and its agent or sandbox cannot be taken over")
        if takeovers > MAX_TAKEOVERS:
            raise Fault(f"its worker was lost {takeovers} times")
        self._open_journal(lease.attempt_id, await self._transact(read_log, lease.attempt_id))
        log.info("taken over after %d turns", len(self.journal.log.turns))
        checkpoint = await asyncio.to_thread(checkpoints.unpack, packed)
        self._services.meter.count("takeovers", type(checkpoint).__name__.lower())
        if isinstance(checkpoint, Played):
            return checkpoint
        self._playing, self._resumable = checkpoint, True
        return None

    @asynccontextmanager
    async def sandbox(self) -> AsyncIterator[Sandbox]:
        """The sandbox that the last holder left, or else a new one, which begins the attempt."""
        pool, spec, asked = self._services.sandboxes, self._lease.task.sandbox, time.monotonic()
        resumed = self._resumable
        opening = pool.attach(self._playing.sandbox, spec) if resumed else pool.open(spec)
        async with opening as sandbox:
            try:
                if not resumed:
                    await self._begin(sandbox, time.monotonic() - asked)
                yield sandbox
            except BaseException:
                if self._resumable:
                    await self._give_up_or_leave(sandbox)
                raise

    async def conclude(self, ending: Ending, sandbox: Sandbox) -> Played:
        """Take the agent's work out of its sandbox, and store it."""
        lease, task, earned = self._lease, self._lease.task, None
        if in_place(task):  # no agent may go on in a sandbox that has seen the hidden files
            await self._transact(checkpoints.save, lease.hold, None)
            self._resumable = False
        elif self._resumable:  # a delta stops the box's processes, which may be a successor's
            await self._transact(checkpoints.confirm, lease.hold)
        delta = await self._changes(sandbox)
        await keep_files(sandbox, delta, lease, self.journal.attempt_id, self._services.database)
        if in_place(task):
            alive = Work(ending.answer, Delta(), sandbox)
            earned = await grade(task, alive, self._services.grading)
        played = Played(ending, delta, sandbox.evidence, self._playing.sandbox_seconds, earned)
        if self._resumable or task.grader:
            packed = await asyncio.to_thread(checkpoints.pack, played)
            await self._transact(checkpoints.save, lease.hold, packed)
        return played

    async def finish(self, outcome: Outcome) -> None:
        await self._transact(attempts.finish, self._lease, outcome, self.journal.log)
        self._services.meter.episode(outcome, self.journal.log)
        log.info("%s with reward %s", outcome.ending.status, outcome.grade.reward)

    async def _begin(self, sandbox: Sandbox, waited: float) -> None:
        lease, task = self._lease, self._lease.task
        start = await list_files(sandbox, task.roots) if task.roots else None
        self._playing = Playing(sandbox.handle, start, waited)
        options = lease.run.options.for_task(task)
        resumable = sandbox.backend.durable and self._services.roster.resumable(options)
        packed = checkpoints.pack(self._playing) if resumable else None
        attempt_id = await self._transact(checkpoints.begin, lease.hold, sandbox.handle, packed)
        self._open_journal(attempt_id, Log())
        self._resumable = resumable

    async def _changes(self, sandbox: Sandbox) -> Delta | None:
        task, start = self._lease.task, self._playing.start
        if start is None:
            return Delta()
        try:
            return await take_delta(sandbox, task.roots, start, quiesce=not in_place(task))
        except SandboxWrecked:
            return None

    def _open_journal(self, attempt_id: int, entries: Log) -> None:
        self.journal = Journal(self._services.log_writer, self._lease.hold, attempt_id, entries)

    async def _give_up_or_leave(self, sandbox: Sandbox) -> None:
        """In doubt the sandbox stays, and the reaper removes it once its episode is over."""
        unwanted, journal = False, self.journal
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(GIVE_UP_SECONDS):
                    unwanted = await self._transact(
                        checkpoints.give_up, journal.hold, journal.attempt_id
                    )
        finally:
            if not unwanted:
                sandbox.keep = True
