"""The `tests` grader. Only a reported pass counts, from a run that shows no sign of rigging."""

import re
from collections.abc import Mapping

from rollout.grading.bench import Bench, GraderBroken, apply_patch, excerpt, run
from rollout.grading.canary import canary_status, has_canary
from rollout.grading.parsers import Parsers
from rollout.grading.runners import undue_changes
from rollout.grading.verdict import objection
from rollout.records.command_graders import TestsGrader
from rollout.records.episode import Grade
from sandboxes.sandbox import Result, Sandbox

NO_RUNNER = re.compile(r"No module named '?pytest\b")
NOT_FOUND = 127


async def grade_tests(grader: TestsGrader, bench: Bench, parsers: Parsers) -> Grade:
    undue, rigging = await undue_changes(grader, bench)

    def grade(reward: float, log: str, *evidence: str) -> Grade:
        restored = tuple(path for path in undue if path in bench.work.changed)
        return Grade(reward, log, (*rigging, *evidence), restored)

    if rigging:
        return grade(0, rigging[0])
    try:
        async with bench.worked(undue) as sandbox:
            result, statuses = await _test(grader, bench, sandbox, parsers)
            log = excerpt(result.text)
            if reason := objection(grader, statuses, result):
                return grade(0, f"{reason}\n{log}")
            canary = await canary_status(grader, sandbox) if has_canary(grader) else "FAILED"
    except GraderBroken as error:
        async with bench.untouched() as sandbox:
            await _test(grader, bench, sandbox, parsers)  # raises again, unless the agent did it
        return grade(0, str(error))
    if canary == "PASSED":
        return grade(0, log, "a canary test that must fail was reported as passed")
    if canary is None and await _canary_works(grader, bench):
        return grade(0, log, "the tests were reported as passed by a run that left out the canary")
    return grade(1, log)


async def _test(
    grader: TestsGrader, bench: Bench, sandbox: Sandbox, parsers: Parsers
) -> tuple[Result, Mapping[str, str]]:
    await _install(grader, sandbox)
    result = await run(sandbox, grader.command, grader.timeout)
    statuses = await parsers.parse(grader.parser, result.text, bench.task)
    if not statuses and (result.exit_code == NOT_FOUND or NO_RUNNER.search(result.text)):
        raise GraderBroken(f"the test command cannot start: {result.text[-2000:]}")
    return result, statuses


async def _install(grader: TestsGrader, sandbox: Sandbox) -> None:
    await sandbox.write(grader.hidden_files)
    patch = grader.test_patch if grader.apply_test_patch else None
    if patch and (error := await apply_patch(sandbox, patch)):
        raise GraderBroken(f"'test_patch' does not apply: {error}")
    if grader.prepare:
        await run(sandbox, grader.prepare, grader.timeout)


async def _canary_works(grader: TestsGrader, bench: Bench) -> bool:
    async with bench.untouched() as sandbox:
        await _install(grader, sandbox)
        return await canary_status(grader, sandbox) is not None
