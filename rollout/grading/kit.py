"""What graders share, and the check that a task's grader can run here."""

import posixpath
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp

from rollout.extensions import Extensions
from rollout.grading.apart import Apart
from rollout.grading.custom import Functions, check_custom
from rollout.grading.judge import Judge
from rollout.grading.parsers import Parsers
from rollout.records.command_graders import TestsGrader
from rollout.records.custom_grader import CustomGrader
from rollout.records.errors import InvalidInput
from rollout.records.output_graders import FilesGrader, JudgeGrader
from rollout.records.settings.grading import GradingSettings
from rollout.records.task import Task
from sandboxes.pool import Pool


@dataclass(frozen=True, slots=True)
class Kit:
    pool: Pool
    parsers: Parsers
    judge: Judge
    apart: Apart
    graders: Functions

    async def gradable(self, tasks: list[Task], *, skip: bool) -> list[Task]:
        """The tasks that pass `check`. One that does not is an error, unless `skip` is set."""
        kept = []
        for task in tasks:
            try:
                await self.check(task)
            except InvalidInput as error:
                if not skip:
                    raise InvalidInput(f"the task '{task.id}': {error}") from None
            else:
                kept.append(task)
        return kept

    async def check(self, task: Task) -> None:
        """Raise `InvalidInput` for a task that could never be scored, before it is played."""
        match task.grader:
            case TestsGrader(parser=parser):
                await self.parsers.check(parser)
            case CustomGrader() as grader:
                check_custom(grader, self.graders)
            case FilesGrader(checks=checks):
                _check_collected(task, [check.path for check in checks])
            case JudgeGrader(deliverables=paths):
                self.judge.check()
                _check_collected(task, paths)


@asynccontextmanager
async def open_kit(
    settings: GradingSettings, pool: Pool, extensions: Extensions
) -> AsyncIterator[Kit]:
    async with Apart() as apart, aiohttp.ClientSession() as session:
        known = Parsers(extensions.parsers, settings.swe_rebench_checkout, apart)
        yield Kit(pool, known, Judge(settings, session), apart, extensions.graders)


def _check_collected(task: Task, paths: list[str]) -> None:
    def folder(path: str) -> str:
        return posixpath.normpath(posixpath.join(task.workdir, path)).rstrip("/") + "/"

    for path in paths:
        if not folder(path).startswith(tuple(map(folder, task.roots))):
            raise InvalidInput(f"{path} is outside 'roots', so the grader would never see it")
