"""Shows, with no model, that a task can be solved, cannot be skipped and does not leak."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from rollout.grading import grade, in_place, needs_files
from rollout.grading.bench import Work, apply_patch
from rollout.grading.kit import Kit
from rollout.records.episode import Grade
from rollout.records.errors import Fault, RolloutError
from rollout.records.output_graders import AnswerGrader, JudgeGrader
from rollout.records.protected import protected_content
from rollout.records.task import Task
from sandboxes.delta import Delta, list_files, take_delta
from sandboxes.errors import SandboxError, SandboxFault
from sandboxes.sandbox import Sandbox
from sandboxes.seal.proxy import allow
from sandboxes.seal.scan import scan
from sandboxes.spec import Spec

TRIES = 3
AHEAD = 16  # tasks that wait for each one in progress, so that a slow one holds up no others


@dataclass(frozen=True, slots=True)
class Validator:
    kit: Kit
    repeats: int = 2
    min_reward: float = 1

    async def check_all(
        self, tasks: Iterable[Task], concurrency: int, report: Callable[[Task, str | None], None]
    ) -> int:
        """Report each task with its problem, in order. Returns how many have none."""
        slots, passed = asyncio.Semaphore(concurrency), 0
        pending: deque[tuple[Task, asyncio.Task[str | None]]] = deque()

        async def check(task: Task) -> str | None:
            async with slots:
                return await self.problem(task)

        async def report_down_to(length: int) -> None:
            nonlocal passed
            while len(pending) > length:
                task, checking = pending.popleft()
                report(task, problem := await checking)
                passed += problem is None

        async with asyncio.TaskGroup() as group:
            for task in tasks:
                pending.append((task, group.create_task(check(task))))
                await report_down_to(concurrency * AHEAD)
            await report_down_to(0)
        return passed

    async def problem(self, task: Task) -> str | None:
        """Why the task is unfit to train on, or None."""
        for _ in range(TRIES):
            try:
                return await self._examine(task)
            except (Fault, SandboxFault) as error:
                fault = error
            except (RolloutError, SandboxError) as error:
                return str(error)
        return f"it could not be checked: {fault}"

    async def _examine(self, task: Task) -> str | None:
        if not task.grader:
            return "it has no grader"
        await self.kit.check(task)
        if not (task.solution or task.reference_patch or _reference_answer(task)):
            return "it has no reference solution"
        for solve, work in ((True, "the reference solution"), (False, "doing nothing")):
            grades = [await self._play(task, solve) for _ in range(self.repeats)]
            rewards = [each.reward or 0 for each in grades]
            if len(set(rewards)) > 1:
                return f"{work} scores differently from one time to the next: {rewards}"
            if (rewards[0] >= self.min_reward) != solve:
                return f"{work} scores {rewards[0]:g}\n{grades[0].log}".strip()
        return None

    async def _play(self, task: Task, solve: bool) -> Grade:
        answer = _reference_answer(task) if solve else ""
        if not needs_files(task) and task.sandbox == Spec():  # there is nothing to build or scan
            return await grade(task, Work(answer, Delta()), self.kit)
        async with self.kit.pool.open(task.sandbox) as sandbox:
            await scan(sandbox, protected_content(task), self.kit.pool)
            start = await list_files(sandbox, task.roots)
            trouble = await _solve(task, sandbox) if solve else ""
            earned = None
            if in_place(task):
                earned = await grade(task, Work(answer, Delta(), sandbox), self.kit)
            else:
                delta = await take_delta(sandbox, task.roots, start)
        earned = earned or await grade(task, Work(answer, delta), self.kit)
        return Grade(earned.reward, f"{trouble}\n{earned.log}".strip())


def _reference_answer(task: Task) -> str:
    match task.grader:
        case AnswerGrader(answer=answer):
            return answer if isinstance(answer, str) else answer[0]
        case JudgeGrader(reference=reference):
            return reference or ""
    return ""


async def _solve(task: Task, sandbox: Sandbox) -> str:
    """Apply the reference solution, and say what went wrong, if anything did."""
    if task.solution:
        async with allow(sandbox, task.allowed_hosts):
            result = await sandbox.run(task.solution, timeout=task.setup_timeout)
        failure = f"'solution' exited with {result.exit_code}: {result.text[-500:]}"
        return failure if result.exit_code else ""
    if task.reference_patch and (error := await apply_patch(sandbox, task.reference_patch)):
        return f"'reference_patch' does not apply: {error}"
    return ""
