"""Every tool that a run can name."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import Any

from pydantic import PydanticUserError

from rollout.extensions import Extensions, pick
from rollout.records.errors import InvalidInput
from rollout.records.options.agent import tool_names
from rollout.records.settings.tools import ToolSettings
from rollout.store.database import Database
from rollout.tools.bash import bash
from rollout.tools.editor import editor
from rollout.tools.python import python
from rollout.tools.replay import Recorder
from rollout.tools.research import open_research
from rollout.tools.tool import Call, Observation, Tool, ToolError, tool


async def _end_python(call: Call) -> None:
    await python(call, "import os; os._exit(0)")


PYTHON = replace(python, leave=_end_python)
IN_SANDBOX = [bash, editor, PYTHON, PYTHON.named("code")]
# What a function raises on a bad argument. Were these faults, the policy could earn a retry.
BAD_ARGUMENT = (ValueError, LookupError, ArithmeticError, FileNotFoundError)


@asynccontextmanager
async def open_catalogue(
    settings: ToolSettings, database: Database, extensions: Extensions
) -> AsyncIterator[dict[str, Tool]]:
    async with AsyncExitStack() as stack:
        tools = [*IN_SANDBOX, *await stack.enter_async_context(open_research(settings))]
        for name, target in settings.mcp_servers.items():
            tools += await _attach(stack, name, target)
        tools += [_own(name, function) for name, function in extensions.tools.items()]
        recorder = await stack.enter_async_context(Recorder(database))
        yield {each.schema.name: recorder.wrap(each) for each in tools}


def choose_tools(entries: Sequence[str], catalogue: Mapping[str, Tool]) -> list[Tool]:
    """The tools that a run lists, under the names that the model is to call them by."""
    names = tool_names(entries)
    return [pick("tool", name, catalogue).named(shown) for shown, name in names.items()]


async def _attach(stack: AsyncExitStack, name: str, target: str) -> list[Tool]:
    try:
        from rollout.tools.mcp import McpServer
    except ImportError as error:
        raise InvalidInput(f"'mcp_servers' needs the `mcp` extra ({error})") from error
    server = await stack.enter_async_context(McpServer(name, target))
    return await server.tools()


def _own(name: str, function: Any) -> Tool:
    try:
        inner = function if isinstance(function, Tool) else tool(function)
    except (PydanticUserError, NameError) as error:
        raise InvalidInput(
            f"the types of the tool '{name}' cannot be described: {error}"
        ) from error

    async def run(call: Call, /, **arguments: Any) -> Observation | str:
        seconds = call.options.command_timeout
        try:
            async with asyncio.timeout(seconds if inner.outside else None) as timeout:
                return await inner(call, **arguments)
        except BAD_ARGUMENT as error:
            raise ToolError(f"{type(error).__name__}: {error}") from None
        except TimeoutError:
            if timeout.expired():
                raise ToolError(f"timed out after {seconds:g} seconds") from None
            raise

    return replace(inner.named(name), function=run)
