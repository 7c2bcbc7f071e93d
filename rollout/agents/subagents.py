"""`spawn_subagent`: agents with contexts of their own, in their parent's sandbox and log.

A subagent's key follows from its call, so on a resumed attempt it finds its own turns in the log.
Its failure to answer is a result; a fault that it meets is the episode's.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated

from pydantic import BaseModel, Field, JsonValue, ValidationError
from pydantic_core import to_json

from rollout.agents.loop import converse
from rollout.agents.prompts import prompt
from rollout.agents.scene import Scene
from rollout.agents.together import together
from rollout.records.episode import Ending
from rollout.records.lineage import subagent_key
from rollout.records.log import MAIN
from rollout.records.message import Message
from rollout.store.queue import Lease
from rollout.tokens.collector import Collector
from rollout.tools.catalogue import choose_tools
from rollout.tools.tool import Call, Observation, Tool, ToolError, tool
from rollout.tools.toolbox import Toolbox
from sandboxes.sandbox import Sandbox


class Assignment(BaseModel):
    task: str = Field(description="What to do.")
    context: str = Field(description="All that it needs to know.")
    expected_output: str = Field(description="The form of the answer.")


class Report(BaseModel):
    answer: JsonValue
    status: str = "success"
    evidence: JsonValue = []
    unresolved_issues: JsonValue = []

    @classmethod
    def of(cls, ending: Ending) -> "Report":
        """A final reply that is not the JSON object asked for is taken as the answer itself."""
        if ending.status != "completed" or not ending.answer:
            cause = ending.cause or "the final reply was empty"
            return cls(answer="UNKNOWN", status="unknown", unresolved_issues=[cause])
        try:
            report = cls.model_validate_json(ending.answer.strip("`").removeprefix("json"))
        except ValidationError:
            report = cls(answer=ending.answer)
        if report.status in ("unknown", "insufficient_evidence"):
            report.answer = "UNKNOWN"
        elif report.answer == "UNKNOWN":
            report.status = "unknown"
        return report


@partial(tool, concurrent=True)
async def spawn_subagent(
    call: Call,
    tasks: Annotated[list[Assignment], Field(min_length=1)],
    _delegate: Callable[[str, Assignment], Coroutine[None, None, Report]],
) -> Observation:
    """Hand tasks to subagents that work at once. They share your files, not your conversation."""
    if len(tasks) > (most := call.options.subagent_tasks):
        raise ToolError(f"a call takes at most {most} tasks, and none of these was started")
    keys = (subagent_key(call.id, number) for number in range(len(tasks)))
    return Observation(to_json(await together(map(_delegate, keys, tasks))).decode())


class Team:
    """The agents of one attempt."""

    def __init__(
        self, lease: Lease, sandbox: Sandbox, collector: Collector, catalogue: Mapping[str, Tool]
    ) -> None:
        self._lease, self._sandbox, self._collector = lease, sandbox, collector
        self._catalogue, self._options = catalogue, collector.options
        # Each depth has its own slots, so no parent holds one that its children wait for.
        slots = partial(asyncio.Semaphore, self._options.subagent_concurrency)
        self._slots: defaultdict[int, asyncio.Semaphore] = defaultdict(slots)

    def scene(self, agent: str = MAIN, depth: int = 0) -> Scene:
        options, lease, sandbox, collector = (
            self._options,
            self._lease,
            self._sandbox,
            self._collector,
        )
        names = options.tools
        if depth and options.subagent_tools is not None:
            names = options.subagent_tools
        tools = []
        for each in choose_tools(names, self._catalogue):
            if each.function is not spawn_subagent.function:
                tools.append(each)
            elif depth < options.subagent_depth:
                delegate = partial(self._delegate, depth + 1)
                tools.append(replace(each, function=partial(each, _delegate=delegate)))
        toolbox = Toolbox(tools, lambda id: Call(id, sandbox, options, lease, collector.journal))
        return Scene(lease, options, sandbox, collector, toolbox, agent)

    async def _delegate(self, depth: int, agent: str, assignment: Assignment) -> Report:
        options = self._options
        messages = [
            Message("system", options.subagent_prompt or prompt("subagent")),
            Message("user", prompt("assignment").format_map(dict(assignment))),
        ]
        async with self._slots[depth]:
            scene = self.scene(agent, depth)
            ending = await converse(scene, messages, options.subagent_turns)
            await scene.toolbox.leave(agent)
        return Report.of(ending)
