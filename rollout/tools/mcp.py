"""The tools of an MCP server. All of a worker's episodes share one connection to it."""

import asyncio
import shlex
from functools import partial
from typing import Any, Self

from mcp import Client, MCPError, StdioServerParameters, types
from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json

from rollout.records.errors import Fault
from rollout.records.message import ToolSchema
from rollout.tools.tool import Call, Tool, ToolError

CONNECT_SECONDS = 120


class Unchecked(BaseModel):
    """The server checks its tools' arguments."""

    model_config = ConfigDict(extra="allow")


class McpServer:
    def __init__(self, name: str, target: str) -> None:
        self._name, self._target = name, target
        self._holder: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._holder:
            self._holder.cancel()
            await asyncio.wait([self._holder])

    async def tools(self) -> list[Tool]:
        client = await self._connect()
        page = await client.list_tools()
        listed = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            listed += page.tools
        return [
            Tool(
                ToolSchema(f"{self._name}_{each.name}", each.description or "", each.input_schema),
                Unchecked,
                partial(self._call, each.name),
                outside=True,
                concurrent=bool(each.annotations and each.annotations.read_only_hint),
            )
            for each in listed
        ]

    async def _call(self, name: str, call: Call, /, **arguments: Any) -> str:
        client, holder = await self._connect(), self._holder
        try:
            result = await client.call_tool(name, arguments, call.options.command_timeout)
        except MCPError as error:
            if error.code in (types.INVALID_PARAMS, types.REQUEST_TIMEOUT):
                raise ToolError(error.message) from None
            if error.code == types.CONNECTION_CLOSED and holder:
                holder.cancel()
                await asyncio.wait([holder])
            raise Fault(f"the MCP server '{self._name}' failed: {error}") from error
        text = "\n".join(map(_text, result.content))
        if result.is_error:
            raise ToolError(text)
        return text or to_json(result.structured_content).decode()

    async def _connect(self) -> Client:
        if not self._holder or self._holder.done():
            self._ready: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
            self._holder = asyncio.create_task(self._hold(self._ready))
        return await asyncio.shield(self._ready)

    async def _hold(self, ready: asyncio.Future[Client]) -> None:
        """A broken transport cancels the task that opened it, so that is a task of its own."""
        try:
            async with (
                asyncio.timeout(CONNECT_SECONDS) as timeout,
                Client(self._server()) as client,
            ):
                timeout.reschedule(None)
                ready.set_result(client)
                await asyncio.Future()
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if not ready.done():
                ready.set_exception(Fault(f"cannot reach the MCP server '{self._name}': {error!r}"))

    def _server(self) -> str | StdioServerParameters:
        if self._target.startswith(("http://", "https://")):
            return self._target
        command, *arguments = shlex.split(self._target)
        return StdioServerParameters(command=command, args=arguments)


def _text(block: types.ContentBlock) -> str:
    inner = block.resource if isinstance(block, types.EmbeddedResource) else block
    return getattr(inner, "text", f"[{block.type} omitted]")
