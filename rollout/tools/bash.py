"""The `bash` tool."""

from typing import Annotated

from pydantic import Field

from rollout.tools.tool import Call, Observation, ToolError, tool


@tool
async def bash(
    call: Call, command: Annotated[str, Field(description="The command to run.")]
) -> Observation:
    """Run a shell command. The working directory and exported variables carry over."""
    if "\0" in command:
        raise ToolError("a command cannot contain a NUL character")
    seconds = call.options.command_timeout
    result = await call.sandbox.run(
        command, id=call.id, session=call.agent, timeout=seconds, max_output=call.options.max_output
    )
    note = f"[exit code {result.exit_code}]" if result.exit_code else ""
    if result.timed_out:
        note = f"[timed out after {seconds:g} seconds]"
    text = result.text
    separator = "\n" if note and text and not text.endswith("\n") else ""
    return Observation(text + separator + note, result.exit_code)
