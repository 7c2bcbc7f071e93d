"""A test that must fail, run beside the real ones to see whether pytest still tells the truth."""

import posixpath
import re
import secrets
import shlex

from rollout.grading.bench import run
from rollout.grading.parsers import parse_pytest
from rollout.records.command_graders import TestsGrader
from sandboxes.sandbox import Sandbox

SOURCE = "def {name}():\n    assert {number} + 1 == {number}\n"
PYTEST = re.compile(r"\bpy\.?test\b")
SELECTS = re.compile(r"\bpy\.?test\b.*\s-[km]")  # and so would leave the canary out


def has_canary(grader: TestsGrader) -> bool:
    return bool(PYTEST.search(grader.command)) and not SELECTS.search(grader.command)


async def canary_status(grader: TestsGrader, sandbox: Sandbox) -> str | None:
    """Run the command again. It loads the same tests and code, and runs only the canary.

    A run of its own leaves the exit status and the log of the real one as they would be.
    """
    name = f"test_{secrets.token_hex(6)}"
    neighbour = (grader.fail_to_pass or grader.pass_to_pass)[0].partition("::")[0]
    path = sandbox.resolve(posixpath.join(posixpath.dirname(neighbour), f"{name}.py"))
    await sandbox.write({path: SOURCE.format(name=name, number=secrets.randbelow(1000))})
    options = shlex.join([path, "-k", name, "-rA", "--continue-on-collection-errors"])
    export = f'export PYTEST_ADDOPTS="${{PYTEST_ADDOPTS:-}} "{shlex.quote(options)}'
    result = await run(sandbox, f"{export}\n{grader.command}", grader.timeout)
    statuses = parse_pytest(result.text)
    return next((statuses[test] for test in statuses if test.endswith(f"::{name}")), None)
