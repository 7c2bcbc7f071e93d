"""The `python` tool."""

from typing import Annotated

from pydantic import Field

from rollout.tools.bash import observe, plain
from rollout.tools.tool import Call, Observation, tool
from sandboxes.kernel import LOST, run_cell


@tool
async def python(
    call: Call, code: Annotated[str, Field(description="The code to run.")]
) -> Observation:
    """Run Python. Variables last between calls, and the last expression is printed."""
    seconds = call.options.command_timeout
    result = await run_cell(
        call.sandbox,
        plain(code),
        id=call.id,
        session=call.agent,
        timeout=seconds,
        max_output=call.options.max_output,
    )
    if result.exit_code == LOST:
        return observe(result, "[Python ended, and its variables are lost]")
    return observe(result, f"[interrupted after {seconds:g} seconds]" if result.timed_out else "")
