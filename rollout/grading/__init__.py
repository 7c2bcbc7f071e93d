"""Scores an episode's work, apart from the sandbox that the agent had."""

import asyncio

from rollout.grading.answer import grade_answer
from rollout.grading.bench import Bench, Work
from rollout.grading.custom import grade_custom
from rollout.grading.files import grade_files
from rollout.grading.kit import Kit
from rollout.grading.metric import grade_metric
from rollout.grading.script import grade_script
from rollout.grading.tests import grade_tests
from rollout.records.episode import Grade
from rollout.records.task import Task
from sandboxes.errors import SandboxWrecked


def needs_files(task: Task) -> bool:
    return task.grader is not None and task.grader.kind != "answer"


def in_place(task: Task) -> bool:
    return getattr(task.grader, "in_place", False)


async def grade(task: Task, work: Work, kit: Kit) -> Grade:
    if not (grader := task.grader):
        return Grade()
    if work.delta is None and needs_files(task):
        return Grade(0, "the agent's sandbox was wrecked, so its work could not be read")
    bench = Bench(task, work, kit.pool)
    try:
        match grader.kind:
            case "answer":
                return await grade_answer(grader, work.answer, kit.apart)
            case "custom":
                return await grade_custom(grader, bench, kit.graders)
            case "files":
                return await grade_files(grader, bench, kit.apart)
            case "judge":
                return await kit.judge.grade(grader, bench)
            case "metric":
                submission = work.read(bench.resolve(grader.submission))
                return await asyncio.to_thread(grade_metric, grader, submission)
            case "script":
                return await grade_script(grader, bench)
            case "tests":
                return await grade_tests(grader, bench, kit.parsers)
    except SandboxWrecked as error:  # the agent's files or code did this
        return Grade(0, str(error))
