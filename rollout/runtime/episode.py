"""One episode, from its sandbox to its outcome."""

import time

from rollout.audit import Auditor, final_audit
from rollout.grading import grade
from rollout.grading.bench import Work
from rollout.records.audit import SELF_REPORTED
from rollout.records.episode import Outcome, Usage
from rollout.runtime.attempt import Attempt
from rollout.runtime.seal import guarded
from rollout.runtime.services import Services
from rollout.store.queue import Lease
from rollout.tokens.collector import Collector


async def run_episode(lease: Lease, services: Services) -> None:
    """Play an episode on from where it stands. Raises only on faults, which the worker records."""
    task, options = lease.task, lease.run.options.for_task(lease.task)
    attempt = Attempt(lease, services)
    if not (played := await attempt.recover()):
        async with attempt.sandbox() as sandbox:
            collector = Collector(services.policy, attempt.journal, options, lease.group_id)
            async with guarded(sandbox, task, attempt.journal.attempt_id, services):
                ending = await services.roster.play(lease, sandbox, collector)
            played = await attempt.conclude(ending, sandbox)
    log, began = attempt.journal.log, time.monotonic()
    work = Work(played.ending.answer, played.delta)
    earned = played.grade or await grade(task, work, services.grading)
    usage = Usage.of(
        log, sandbox_seconds=played.sandbox_seconds, grade_seconds=time.monotonic() - began
    )
    caveats = [SELF_REPORTED] if played.ending.self_reported else []
    auditor = Auditor(task, played.evidence, caveats=caveats)
    earned, audit = await final_audit(auditor, log, earned, options, services.auditing)
    await attempt.finish(Outcome(played.ending, earned, audit, usage))
