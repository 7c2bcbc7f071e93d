"""One attempt at an episode, from its sandbox to its outcome."""

import time

from msgspec import structs

from rollout.audit import Auditor, penalised
from rollout.grading import grade, in_place, needs_files
from rollout.grading.bench import Work
from rollout.records.episode import Outcome, Usage
from rollout.records.log import Log
from rollout.runtime.services import Services
from rollout.store import attempts
from rollout.store.journal import Journal
from rollout.store.queue import Lease
from rollout.tokens.collector import Collector
from sandboxes.delta import Delta, Listing, list_files, take_delta
from sandboxes.errors import SandboxWrecked
from sandboxes.sandbox import Sandbox


async def run_episode(lease: Lease, services: Services) -> None:
    """Play one episode to its outcome. Raises only on faults, which the worker records."""
    task, options, database = lease.task, lease.run.options.for_task(lease.task), services.database
    asked = time.monotonic()
    async with services.sandboxes.open(task.sandbox) as sandbox:
        ready = time.monotonic()
        start = await list_files(sandbox, task.roots) if needs_files(task) else None
        attempt_id = await database.transact(attempts.begin, lease.hold, sandbox.handle)
        journal = Journal(services.log_writer, lease.hold, attempt_id, Log())
        collector = Collector(services.policy, journal, options, lease.group_id)
        ending = await services.roster.play(lease, sandbox, collector)
        played = time.monotonic()
        alive = Work(ending.answer, Delta(), sandbox)
        earned = await grade(task, alive, services.grading) if in_place(task) else None
        delta = Delta() if start is None else await _changes(sandbox, task.roots, start)
    earned = earned or await grade(task, Work(ending.answer, delta), services.grading)
    usage = Usage.of(
        journal.log, sandbox_seconds=ready - asked, grade_seconds=time.monotonic() - played
    )
    audit = Auditor(task).audit(journal.log, earned)
    earned = structs.replace(earned, reward=penalised(earned.reward, audit, options))
    outcome = Outcome(ending, earned, audit, usage)
    await database.transact(attempts.finish, lease, outcome, journal.log)


async def _changes(sandbox: Sandbox, roots: list[str], start: Listing) -> Delta | None:
    try:
        return await take_delta(sandbox, roots, start)
    except SandboxWrecked:
        return None
