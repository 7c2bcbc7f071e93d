"""The `run_experiment` tool. The policy is told if its submission is valid, and never its score."""

import asyncio
import shlex
import time
from contextlib import suppress
from typing import Annotated
from weakref import WeakKeyDictionary

from pydantic import Field

from rollout.audit import Auditor, penalised
from rollout.grading import metric
from rollout.records.errors import InvalidInput
from rollout.records.log import MAIN, Log, ToolResult
from rollout.records.metric import MetricGrader
from rollout.records.options import RunOptions
from rollout.records.options.agent import tool_names
from rollout.records.task import Task
from rollout.store import windows
from rollout.store.database import Database
from rollout.store.journal import Journal
from rollout.tools.bash import bash
from rollout.tools.tool import Call, Observation

TOOL = "run_experiment"


def check_experiments(options: RunOptions, task: Task) -> None:
    has_tool = TOOL in tool_names(options.for_task(task).tools).values()
    if options.windows and not has_tool:
        raise InvalidInput(f"windows are closed by the tool '{TOOL}'; add it to 'tools'")
    if has_tool and not isinstance(task.grader, MetricGrader):
        raise InvalidInput(f"the tool '{TOOL}' needs a grader of the kind 'metric'")


class Experiments:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._auditors: WeakKeyDictionary[Journal, Auditor] = WeakKeyDictionary()

    async def run_experiment(
        self,
        call: Call,
        command: Annotated[str, Field(description="Trains a model and writes the submission.")],
    ) -> Observation:
        """Run a shell command that writes the submission file, and have that file checked."""
        grader = call.task.grader
        assert isinstance(grader, MetricGrader)
        path = call.sandbox.resolve(grader.submission)
        # Under an id of its own, so that a resumed attempt does not remove the new file.
        await call.sandbox.run(f"rm -f -- {shlex.quote(path)}", id=f"{call.id}/clear")
        ran = await bash(call, command)
        assert isinstance(ran, Observation)
        content = score = None
        if ran.exit_code != 0:
            note, reward = "the command failed", metric.ERROR
        else:
            with suppress(OSError):
                content = await call.sandbox.read(path, limit=metric.MAX_BYTES)
            try:
                score = await asyncio.to_thread(metric.score_submission, grader, content)
            except metric.InvalidSubmission as problem:
                note, reward = f"the submission is not valid: {problem}", metric.NOTHING_TO_SCORE
            else:
                attempt = call.journal.attempt_id
                previous = await self._database.transact(windows.previous_score, attempt)
                note, reward = "the submission is valid", metric.reward_of(grader, score, previous)
        seen = Observation(f"{ran.text.rstrip()}\n[{note}]".lstrip("\n"), ran.exit_code)
        if call.options.windows and call.agent == MAIN:
            await self._close_window(call, command, seen, score, reward)
        return seen

    async def _close_window(
        self, call: Call, command: str, seen: Observation, score: float | None, reward: float
    ) -> None:
        """The audit covers this call too, although the log gets its result only afterwards."""
        journal, index = call.journal, int(call.id.rpartition("/")[2])
        if journal not in self._auditors:
            self._auditors[journal] = Auditor(call.task)
        arguments = {"command": command}
        result = ToolResult(
            MAIN, call.turn, index, TOOL, arguments, seen.text, seen.exit_code, time.time()
        )
        so_far = Log([*journal.log.turns.values(), *journal.log.results.values(), result])
        audit = self._auditors[journal].audit(so_far)
        await self._database.transact(
            windows.close,
            call.lease,
            journal,
            turn=call.turn,
            score=score,
            reward=penalised(reward, audit, call.options) or 0,
            verdict=audit.verdict,
        )
