"""The tools of one agent, and the boundary at which a bad call becomes an observation."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from rollout.records.message import ToolCall
from rollout.records.validation import explain
from rollout.tools.tool import Call, Tool, ToolError
from sandboxes.errors import SandboxWrecked


class Toolbox:
    def __init__(self, tools: Sequence[Tool], context: Callable[[str], Call]) -> None:
        """`context` makes the `Call` for an id."""
        self._tools = {tool.schema.name: tool for tool in tools}
        self._context = context
        self.schemas = [tool.schema for tool in tools]
        self.wrecked = False
        self._leaves: set[Callable[[Call], Awaitable[None]]] = set()

    def is_concurrent(self, call: ToolCall) -> bool:
        return call.name in self._tools and self._tools[call.name].concurrent

    async def run(self, call: ToolCall, id: str) -> tuple[str, int | None]:
        """Return the call's output and exit code. Raises only on faults."""
        try:
            tool, arguments = self._understand(call)
            if tool.leave:
                self._leaves.add(tool.leave)
            seen = await tool.observe(self._context(id), arguments)
        except ToolError as error:
            return error.shown, None
        except SandboxWrecked as error:
            self.wrecked = True
            return ToolError(error).shown, None
        return seen.text, seen.exit_code

    async def leave(self, agent: str) -> None:
        """Free what the tools that were used hold for an agent that has ended."""
        with suppress(SandboxWrecked):
            for number, leave in enumerate(self._leaves):
                await leave(self._context(f"{agent}/-1/{number}"))

    def _understand(self, call: ToolCall) -> tuple[Tool, dict[str, Any]]:
        if call.error:
            raise ToolError(call.error)
        if not (tool := self._tools.get(call.name)):
            raise ToolError(f"unknown tool '{call.name}'; the tools are {', '.join(self._tools)}")
        try:
            return tool, dict(tool.arguments.model_validate(call.arguments))
        except ValidationError as error:
            raise ToolError(explain(tool.arguments, error)) from None
