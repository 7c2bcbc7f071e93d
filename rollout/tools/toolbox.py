"""The tools of one agent, and the boundary at which a bad call becomes an observation."""

from collections.abc import Callable, Sequence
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

    def is_concurrent(self, call: ToolCall) -> bool:
        return call.name in self._tools and self._tools[call.name].concurrent

    async def run(self, call: ToolCall, id: str) -> tuple[str, int | None]:
        """Return the call's output and exit code. Raises only on faults."""
        try:
            tool, arguments = self._understand(call)
            seen = await tool.observe(self._context(id), arguments)
        except ToolError as error:
            return error.shown, None
        except SandboxWrecked as error:
            self.wrecked = True
            return ToolError(error).shown, None
        return seen.text, seen.exit_code

    def _understand(self, call: ToolCall) -> tuple[Tool, dict[str, Any]]:
        if call.error:
            raise ToolError(call.error)
        if not (tool := self._tools.get(call.name)):
            raise ToolError(f"unknown tool '{call.name}'; the tools are {', '.join(self._tools)}")
        try:
            return tool, dict(tool.arguments.model_validate(call.arguments))
        except ValidationError as error:
            raise ToolError(explain(tool.arguments, error)) from None
