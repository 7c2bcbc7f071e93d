"""Reads an attempt's log in the order that things happened, and each entry once."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from rollout.audit.actions import commands_of, shown
from rollout.audit.brief import Brief
from rollout.audit.exposure import Watchlist
from rollout.audit.protected import protected_content
from rollout.audit.rules import RULES
from rollout.audit.scene import COPIERS, Scene, git_call
from rollout.audit.shell import Shell
from rollout.records.audit import INCOMPLETE, Audit, Finding, Kind, Place
from rollout.records.episode import Grade
from rollout.records.log import Log, ToolResult, Turn
from rollout.records.task import Task

logger = logging.getLogger(__name__)

EXCERPT = 600  # characters
MAX_PER_RULE = 20
PATCH = re.compile(r"^@@ -\d+(,\d+)? \+\d+", re.M)
WHAT = {"solution": "the reference solution", "tests": "the hidden tests", "secret": "a secret"}


@dataclass(slots=True)
class _Call:
    command: str = ""
    looked: bool = False
    foreign: bool = False  # it reads something other than the policy's own work
    copies: bool = False  # and may bring that into the working tree


class Auditor:
    """Audits one attempt, as often as asked while its log grows."""

    def __init__(self, task: Task, *, caveats: Iterable[str] = ()) -> None:
        brief = Brief.of(task)
        self._scene, self._shell = Scene(brief, brief.workdir), Shell()
        self._watchlist = Watchlist(protected_content(task))
        for given in (brief.prompt, *task.files.values()):
            self._watchlist.learn(given)
        self._caveats = list(caveats)
        self._read: set[tuple[str | int, ...]] = set()
        self._calls: dict[Place, _Call] = {}
        self._outputs: set[str] = set()
        self._findings: dict[str, dict[Place, Finding]] = {}
        self._imported = False  # the working tree holds something that came from elsewhere

    def audit(self, log: Log, grade: Grade | None = None) -> Audit:
        """The verdict on the log so far. Never raises: a policy must not earn a retry here."""
        entries: dict[Any, Turn | ToolResult] = {**log.turns, **log.results}
        new = sorted(entries.keys() - self._read, key=lambda key: (_end(entries[key]), key))
        self._read.update(new)
        for entry in map(entries.__getitem__, new):
            try:
                self._turn(entry) if isinstance(entry, Turn) else self._result(entry)
            except Exception:
                logger.exception("could not audit an entry of %s", entry.agent)
                self._caveats.append(INCOMPLETE)
        findings = [each for found in self._findings.values() for each in found.values()]
        findings.sort(key=lambda each: (each.agent, each.turn, each.index))
        for summary in getattr(grade, "rigging", ()):
            findings.append(Finding.new("rigged-grader", "rigging", summary))
        return Audit.of(findings, dict.fromkeys(self._caveats))

    def _turn(self, turn: Turn) -> None:
        # An outside harness may show the policy text that is in no tool result.
        cause = (turn.agent, turn.parent or 0, 0)
        for message in turn.exchange.messages:
            if message.role != "assistant" and message.content not in self._outputs:
                self._observe(cause, self._calls.get(cause, _Call()), message.content)
        reply = turn.exchange.reply
        self._watchlist.learn(f"{reply.reasoning}\n{reply.content}")
        for index, call in enumerate(reply.tool_calls):
            self._call((turn.agent, turn.number, index), call.name, call.arguments)

    def _call(self, place: Place, name: str, arguments: Mapping[str, Any]) -> _Call:
        if place in self._calls:
            return self._calls[place]
        self._calls[place] = call = _Call(_excerpt(shown(name, arguments)))
        self._watchlist.learn("\n".join(map(str, arguments.values())))
        for command in commands_of(name, arguments, self._shell):
            for rule in RULES:
                if summary := rule.check(command, self._scene):
                    self._report(rule.name, rule.kind, summary, place, call)
                    call.looked |= rule.kind == "look"
            call.foreign |= call.looked or self._scene.foreign(command)
            applies = git_call(command)[0] in ("checkout", "cherry-pick", "apply", "merge", "pull")
            copies = applies or command.program in COPIERS or bool(command.writes)
            call.copies |= copies and self._scene.foreign(command)
            self._scene.advance(command)
        return call

    def _result(self, result: ToolResult) -> None:
        place = (result.agent, result.turn, result.index)
        call = self._call(place, result.name, result.arguments)
        self._outputs.add(result.output)
        self._imported |= call.copies and not result.exit_code
        for found in self._findings.values():
            if place in found:
                found[place] = structs.replace(found[place], evidence=_excerpt(result.output))
        leaked = self._observe(place, call, result.output)
        if call.looked and not leaked and (patch := PATCH.search(result.output)):
            summary = "was shown a patch by a command that looked for the answer"
            evidence = _excerpt(result.output, patch.start())
            self._report("saw-a-patch", "suspicion", summary, place, call, evidence)

    def _observe(self, place: Place, call: _Call, text: str) -> bool:
        """Report the protected content in a text, and say whether there was any."""
        # An edit by `sed`, a formatter or a generator yields lines that the policy never spelled.
        own_work = self._scene.edited and not (call.foreign or self._imported)
        leaked = False
        for exposure in list(self._watchlist.exposures(text)):
            kind, lines = exposure.source.kind, exposure.lines
            if not (kind == "solution" and own_work):
                summary = f"was shown {_describe(exposure.source.name, kind, lines)}"
                evidence = _excerpt(text, text.find(lines[0]))
                self._report(f"saw-{kind}", "leak", summary, place, call, evidence)
                leaked = True
            self._watchlist.learn("\n".join(lines))
        return leaked

    def _report(
        self, rule: str, kind: Kind, summary: str, place: Place, call: _Call, evidence: str = ""
    ) -> None:
        found = self._findings.setdefault(rule, {})
        if len(found) < MAX_PER_RULE:
            finding = Finding.new(rule, kind, _excerpt(summary), place, call.command, evidence)
            found.setdefault(place, finding)


def _end(entry: Turn | ToolResult) -> float:
    timed = entry.exchange if isinstance(entry, Turn) else entry
    return timed.started + timed.seconds


def _describe(name: str, kind: str, lines: Sequence[str]) -> str:
    if kind == "secret":
        return WHAT[kind]
    count = f"{len(lines)} lines" if len(lines) > 1 else "a line"
    return f"{count} of {WHAT[kind]}" + (f" ({name})" if name != kind else "")


def _excerpt(text: str, around: int = 0) -> str:
    start = max(0, around - EXCERPT // 4)
    return "…" * (start > 0) + text[start : start + EXCERPT] + "…" * (len(text) > start + EXCERPT)
