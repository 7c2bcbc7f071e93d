"""A Python in the box, the image's own, whose variables last from one cell to the next.

A cell is an ordinary command, so it too runs at most once per id and has bounded output.
"""

from dataclasses import replace
from pathlib import Path
from shlex import quote

from sandboxes.kernel.runtime import GRACE_SECONDS, INTERRUPTED, LOST
from sandboxes.sandbox import Result, Sandbox, short_name
from sandboxes.shell import STATE

__all__ = ["LOST", "run_cell"]

RUNTIME = Path(__file__).with_name("runtime.py").read_text()


async def run_cell(
    sandbox: Sandbox,
    code: str,
    *,
    id: str | None = None,
    session: str = "main",
    timeout: float = 120,
    max_output: int = 65536,
) -> Result:
    """Run Python. Its exit code is 1 if it raised, and `LOST` if the variables are gone.

    Each session has its own Python, which starts with the session's folder and exports.
    """
    name = f"python-{short_name(session)}"
    path = f"{STATE}/{name}.py"
    command = f"""\
[ -s {path} ] || printf %s {quote(RUNTIME)} >{path}
printf %s {quote(code)} | "$(command -v python3 || echo python)" -u {path} {name} {timeout:f}"""
    patience = timeout + 2 * GRACE_SECONDS
    result = await sandbox.run(
        command, id=id, session=session, timeout=patience, max_output=max_output
    )
    return replace(result, timed_out=result.timed_out or result.exit_code == INTERRUPTED)
