"""A tool is an async function whose docstring and annotations describe it to the model."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, create_model

from rollout.records.message import ToolSchema
from rollout.records.options import RunOptions
from sandboxes.sandbox import Sandbox


@dataclass(frozen=True, slots=True)
class Call:
    """What a tool is told about its call, as its first argument."""

    id: str  # unique in the attempt, and the same when the attempt is resumed
    sandbox: Sandbox
    options: RunOptions


@dataclass(frozen=True, slots=True)
class Observation:
    text: str
    exit_code: int | None = None


class ToolError(Exception):
    """The policy's mistake, in words that it is shown."""


@dataclass(frozen=True, slots=True)
class Tool:
    schema: ToolSchema
    arguments: type[BaseModel]
    function: Callable[..., Awaitable[Observation | str]]


def tool(function: Callable[..., Awaitable[Observation | str]]) -> Tool:
    _, *parameters = inspect.signature(function, eval_str=True).parameters.values()
    fields: dict[str, Any] = {
        each.name: (each.annotation, ... if each.default is each.empty else each.default)
        for each in parameters
    }
    arguments = create_model(function.__name__, **fields)
    schema = arguments.model_json_schema()
    for described in (schema, *schema["properties"].values()):
        described.pop("title", None)
    description = inspect.getdoc(function) or ""
    return Tool(ToolSchema(function.__name__, description, schema), arguments, function)
