"""Scores an episode's work, apart from the sandbox that the agent had."""

from dataclasses import dataclass

from rollout.grading.answer import grade_answer
from rollout.grading.script import grade_script
from rollout.records.episode import Grade
from rollout.records.graders import AnswerGrader, ScriptGrader
from rollout.records.task import Task
from sandboxes.delta import Delta
from sandboxes.pool import Pool


@dataclass(frozen=True, slots=True)
class Work:
    answer: str
    delta: Delta | None  # None if the agent wrecked its sandbox


def needs_files(task: Task) -> bool:
    return isinstance(task.grader, ScriptGrader)


async def grade(task: Task, work: Work, pool: Pool) -> Grade:
    match task.grader:
        case None:
            return Grade()
        case AnswerGrader() as grader:
            return grade_answer(grader, work.answer)
        case ScriptGrader() as grader:
            if work.delta is None:
                return Grade(0, "the agent's sandbox was wrecked, so its work could not be read")
            async with pool.open(task.sandbox, sealed=False) as sandbox:
                return await grade_script(grader, work.delta, sandbox)
