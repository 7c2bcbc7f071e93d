"""The `bash` tool."""

from typing import Annotated

from pydantic import Field

from rollout.tools.tool import Call, Observation, ToolError, tool
from sandboxes.sandbox import Result


@tool
async def bash(
    call: Call, command: Annotated[str, Field(description="The command to run.")]
) -> Observation:
    """Run a shell command. The working directory and exported variables carry over."""
    seconds = call.options.command_timeout
    result = await call.sandbox.run(
        plain(command),
        id=call.id,
        session=call.agent,
        timeout=seconds,
        max_output=call.options.max_output,
    )
    if result.timed_out:
        return observe(result, f"[timed out after {seconds:g} seconds]")
    return observe(result, f"[exit code {result.exit_code}]" if result.exit_code else "")


def plain(text: str) -> str:
    """Text that a shell can hold."""
    if "\0" in text:
        raise ToolError("the argument cannot contain a NUL character")
    return text


def observe(result: Result, note: str = "") -> Observation:
    text = result.text
    separator = "\n" if note and text and not text.endswith("\n") else ""
    return Observation(text + separator + note, result.exit_code)
