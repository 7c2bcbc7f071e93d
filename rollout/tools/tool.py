"""A tool is a function whose docstring and annotations describe it to the model."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs
from pydantic import BaseModel, create_model
from pydantic_core import to_json

from rollout.records.message import ToolSchema
from rollout.records.options import RunOptions
from rollout.records.task import Task
from rollout.store.journal import Journal
from rollout.store.queue import Lease
from sandboxes.sandbox import Result, Sandbox


@dataclass(frozen=True, slots=True)
class Call:
    """What a tool is told about its call, if its first parameter has this type."""

    id: str  # AGENT/TURN/INDEX: unique in the attempt, and the same when the attempt is resumed
    sandbox: Sandbox
    options: RunOptions
    lease: Lease
    journal: Journal

    @property
    def task(self) -> Task:
        return self.lease.task

    @property
    def agent(self) -> str:
        return self.id.rsplit("/", 2)[0]

    @property
    def turn(self) -> int:
        return int(self.id.rsplit("/", 2)[1])


@dataclass(frozen=True, slots=True)
class Observation:
    text: str
    exit_code: int | None = None


class ToolError(Exception):
    """The policy's mistake, in words that it is shown."""

    @property
    def shown(self) -> str:
        return f"Error: {self}"


@dataclass(frozen=True, slots=True)
class Tool:
    schema: ToolSchema
    arguments: type[BaseModel]
    function: Callable[..., Awaitable[Observation | str]]  # takes a `Call`, then the arguments
    outside: bool = False  # it leaves the episode as it is, so a recording can stand in for it
    concurrent: bool = False  # it may run while the calls beside it in a reply do
    lacks: str = ""  # the setting without which it can only be replayed
    leave: Callable[[Call], Awaitable[None]] | None = None  # frees what it kept for a subagent

    def __call__(self, call: Call, /, *given: Any, **named: Any) -> Awaitable[Observation | str]:
        return self.function(call, *given, **named)

    async def observe(self, call: Call, arguments: Mapping[str, Any]) -> Observation:
        """What the policy is shown. Text is cut to `max_output`; an `Observation` stays whole."""
        try:
            seen = await self(call, **arguments)
        except ToolError as error:
            seen = error.shown
        return Observation(_clip(seen, call.options.max_output)) if isinstance(seen, str) else seen

    def named(self, name: str) -> "Tool":
        return replace(self, schema=structs.replace(self.schema, name=name))


def tool(function: Callable[..., Any], *, concurrent: bool = False) -> Tool:
    """A plain function runs in a thread. A result that is not text is shown as JSON.

    A parameter whose name begins with an underscore is neither shown to the model nor set by it.
    """
    parameters = list(inspect.signature(function, eval_str=True).parameters.values())
    takes_call = bool(parameters) and parameters[0].annotation is Call
    fields: dict[str, Any] = {
        each.name: (
            Any if each.annotation is each.empty else each.annotation,
            ... if each.default is each.empty else each.default,
        )
        for each in parameters[takes_call:]
        if not each.name.startswith("_")
    }
    arguments = create_model(function.__name__, **fields)
    described = arguments.model_json_schema()
    for model in (described, *described.get("$defs", {}).values()):
        for part in (model, *model.get("properties", {}).values()):
            part.pop("title", None)

    async def run(call: Call, /, *given: Any, **named: Any) -> Observation | str:
        given = (call, *given) if takes_call else given
        if inspect.iscoroutinefunction(function):
            result = await function(*given, **named)
        else:
            result = await asyncio.to_thread(function, *given, **named)
        return result if isinstance(result, Observation | str) else to_json(result).decode()

    schema = ToolSchema(function.__name__, inspect.getdoc(function) or "", described)
    return Tool(schema, arguments, run, outside=not takes_call, concurrent=concurrent)


def _clip(text: str, size: int) -> str:
    data, keep = text.encode(errors="replace"), size // 2
    if len(data) <= size:
        return data.decode()
    return Result(0, data[:keep], len(data) - 2 * keep, data[-keep:]).text
