"""The tools of one agent, and the boundary at which a bad call becomes an observation."""

from collections.abc import Mapping, Sequence

from pydantic import ValidationError

from rollout.records.errors import InvalidInput
from rollout.records.message import ToolCall
from rollout.records.options import RunOptions
from rollout.records.validation import explain
from rollout.tools.bash import bash
from rollout.tools.tool import Call, Observation, Tool, ToolError
from sandboxes.errors import SandboxWrecked
from sandboxes.sandbox import Sandbox

BUILT_IN: Mapping[str, Tool] = {"bash": bash}


def choose_tools(names: Sequence[str], known: Mapping[str, Tool] = BUILT_IN) -> list[Tool]:
    if unknown := [name for name in names if name not in known]:
        raise InvalidInput(f"'tools': there is no '{unknown[0]}'; choose from {', '.join(known)}")
    return [known[name] for name in dict.fromkeys(names)]


class Toolbox:
    def __init__(self, tools: Sequence[Tool], sandbox: Sandbox, options: RunOptions) -> None:
        self._tools = {tool.schema.name: tool for tool in tools}
        self._sandbox, self._options = sandbox, options
        self.schemas = [tool.schema for tool in tools]
        self.wrecked = False

    async def run(self, call: ToolCall, id: str) -> tuple[str, int | None]:
        """Return the call's output and exit code. Raises only on faults."""
        try:
            seen = await self._dispatch(call, Call(id, self._sandbox, self._options))
        except (ToolError, SandboxWrecked) as error:
            self.wrecked |= isinstance(error, SandboxWrecked)
            seen = f"Error: {error}"
        return (seen, None) if isinstance(seen, str) else (seen.text, seen.exit_code)

    async def _dispatch(self, call: ToolCall, context: Call) -> Observation | str:
        if call.error:
            raise ToolError(call.error)
        if not (tool := self._tools.get(call.name)):
            raise ToolError(f"unknown tool '{call.name}'; the tools are {', '.join(self._tools)}")
        try:
            arguments = tool.arguments.model_validate(call.arguments)
        except ValidationError as error:
            raise ToolError(explain(tool.arguments, error)) from None
        return await tool.function(context, **dict(arguments))
