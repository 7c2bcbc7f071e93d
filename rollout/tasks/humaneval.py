"""HumanEval: the agent completes a function in a file, and hidden asserts call it."""

import shlex
from pathlib import Path

from pydantic import Field

from rollout.tasks.row import Fields, Row

PROMPT = Path(__file__).with_name("humaneval.txt").read_text()

# Success is an exit status of its own, so that a solution cannot pass by exiting early with 0.
CHECK = """\
from solution import *
{test}
check({entry_point})
raise SystemExit(73)
"""
COMMAND = "python3 check.py; test $? = 73"


class Problem(Row):
    task_id: str | None = None
    prompt: str
    entry_point: str = Field(pattern=r"^\w+$")
    test: str
    canonical_solution: str | None = None


def convert(row: Problem) -> Fields:
    check = CHECK.format(test=row.test, entry_point=row.entry_point)
    return {
        "id": row.task_id,
        "prompt": PROMPT.format(name=row.entry_point, source=row.prompt.strip()),
        "files": {"solution.py": row.prompt},
        "solution": row.canonical_solution and _append(row.canonical_solution),
        "grader": {
            "kind": "script",
            "files": {"check.py": check},
            "command": COMMAND,
            "timeout": 30,
        },
        "metadata": {"format": "humaneval"},
    }


def _append(body: str) -> str:
    return f"printf %s {shlex.quote(body)} >> solution.py"
