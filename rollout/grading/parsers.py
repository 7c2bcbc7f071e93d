"""Log parsers. Each maps a test's name to PASSED, FAILED, ERROR, SKIPPED or XFAIL."""

import asyncio
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import orjson

from rollout.grading import upstream
from rollout.grading.apart import Apart
from rollout.grading.bench import GraderBroken
from rollout.records.errors import Fault, InvalidInput
from rollout.records.task import Task

Parser = Callable[[str], Mapping[str, str]]

PARSE_SECONDS = 120
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
STATUS = "PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS"
SUMMARY_HEADING = re.compile(r"^=+ short test summary info =+$", re.M)
SUMMARY_LINE = re.compile(rf"^({STATUS}) ([^\s\[]+(?:\[.*?\](?=$| - ))?)", re.M)
VERBOSE_LINE = re.compile(rf"^([^\s:]+::\S.*?) (?:<- \S+ )?({STATUS})\b", re.M)
WORKER_LINE = re.compile(rf"^\[gw\d+\] (?:\[ *\d+%\] )?({STATUS}) (.+?) *$", re.M)
LAST_LINE = re.compile(r"^=* ?(?:\d+ [a-z]+|no tests ran).* in \d.*s|^Results \(.*s\):$", re.M)
FIRST_OUTPUT = re.compile(r"^=+ (?:FAILURES|ERRORS|PASSES) =+$", re.M)


def parse_pytest(log: str) -> dict[str, str]:
    """Read `pytest -rA` or `pytest -v`, from a run that reached its end.

    What the tests printed is left out, and a failure outweighs a pass of the same test.
    """
    log = COLOUR.sub("", log).replace("\r\n", "\n")
    if not LAST_LINE.search(log) and not SUMMARY_HEADING.search(log):
        return {}
    *body, summary = SUMMARY_HEADING.split(log)
    progress = FIRST_OUTPUT.split(body[0] if body else summary, maxsplit=1)[0]
    reports = [(status, test) for test, status in VERBOSE_LINE.findall(progress)]
    reports += WORKER_LINE.findall(progress)
    reports += SUMMARY_LINE.findall(summary) if body else []
    statuses: dict[str, str] = {}
    for status, test in reports:
        if statuses.get(test, "PASSED") == "PASSED":
            statuses[test] = "PASSED" if status == "XPASS" else status
    return statuses


def parse_json(log: str) -> dict[str, str]:
    """Read `{"tests": [{"name": ..., "status": ...}]}`, which starts a line and ends the log."""
    try:
        report = orjson.loads(log[log.rfind("\n{") + 1 :])
        return {test["name"]: test["status"].upper() for test in report["tests"]}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}


class Parsers:
    """The built-in parsers, the operator's, and those of SWE-bench and SWE-rebench."""

    def __init__(self, extra: Mapping[str, Parser], rebench: Path | None, apart: Apart) -> None:
        self._own = {"pytest": parse_pytest, "json": parse_json, **extra}
        self._rebench, self._apart = rebench, apart
        self._upstream: dict[str, str | None] = {}  # why each cannot be had

    async def check(self, name: str) -> None:
        """Raise `InvalidInput` unless there is a parser of this name."""
        if name in self._own:
            return
        if not name.startswith(upstream.PREFIXES):
            choices = ", ".join([*self._own, *(f"{prefix}NAME" for prefix in upstream.PREFIXES)])
            raise InvalidInput(f"there is no log parser '{name}'; choose from {choices}")
        if name not in self._upstream:
            self._upstream[name] = await self._apart.call(
                upstream.why_missing, name, self._rebench, seconds=PARSE_SECONDS
            )
        if reason := self._upstream[name]:
            raise InvalidInput(reason)

    async def parse(self, name: str, log: str, task: Task) -> Mapping[str, str]:
        await self.check(name)
        try:
            if name in self._own:
                return await asyncio.to_thread(self._own[name], log)
            instance = task.id or "", str(task.metadata.get("version", ""))
            return await self._apart.call(
                upstream.parse, name, self._rebench, log, *instance, seconds=PARSE_SECONDS
            )
        except Fault:
            raise
        except Exception as error:  # a parser is others' code, and the policy writes its input
            raise GraderBroken(f"the log parser '{name}' failed: {error!r}") from error
