"""What graders share, and the check that a task's grader can run here."""

import posixpath
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp

from rollout.grading.apart import Apart
from rollout.grading.judge import Judge
from rollout.grading.parsers import Parser, Parsers
from rollout.records.command_graders import TestsGrader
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

    async def check(self, task: Task) -> None:
        """Raise `InvalidInput` for a task that could never be scored, before it is played."""
        try:
            match task.grader:
                case TestsGrader(parser=parser):
                    await self.parsers.check(parser)
                case FilesGrader(checks=checks):
                    _check_collected(task, [check.path for check in checks])
                case JudgeGrader(deliverables=paths):
                    self.judge.check()
                    _check_collected(task, paths)
        except InvalidInput as error:
            raise InvalidInput(f"the task '{task.id}': {error}") from None


@asynccontextmanager
async def open_kit(
    settings: GradingSettings, pool: Pool, parsers: Mapping[str, Parser]
) -> AsyncIterator[Kit]:
    async with Apart() as apart, aiohttp.ClientSession() as session:
        known = Parsers(parsers, settings.swe_rebench_checkout, apart)
        yield Kit(pool, known, Judge(settings, session), apart)


def _check_collected(task: Task, paths: list[str]) -> None:
    def folder(path: str) -> str:
        return posixpath.normpath(posixpath.join(task.workdir, path)).rstrip("/") + "/"

    for path in paths:
        if not folder(path).startswith(tuple(map(folder, task.roots))):
            raise InvalidInput(f"{path} is outside 'roots', so the grader would never see it")
