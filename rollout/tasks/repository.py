"""What the formats that fix an issue in a repository share."""

from pathlib import Path

from pydantic import AliasChoices, Field

from rollout.records.literals import Strings
from rollout.tasks.row import Fields, Row, Unsupported

PROMPT = Path(__file__).with_name("repository.txt").read_text()
TIMEOUT = 1800
LIMITS = {"memory_mb": 8192, "processes": 4096}
CONDA = "/opt/miniconda3"
ACTIVATE = f"source {CONDA}/bin/activate\nconda activate testbed"
# What an image's .bashrc gives an interactive shell.
CONDA_ENV = {
    "PATH": f"{CONDA}/envs/testbed/bin:{CONDA}/bin:"
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "CONDA_PREFIX": f"{CONDA}/envs/testbed",
    "CONDA_DEFAULT_ENV": "testbed",
}


class Issue(Row):
    instance_id: str
    repo: str
    problem_statement: str = ""
    patch: str = ""
    fail_to_pass: Strings = Field(validation_alias=AliasChoices("FAIL_TO_PASS", "fail_to_pass"))
    pass_to_pass: Strings = Field([], validation_alias=AliasChoices("PASS_TO_PASS", "pass_to_pass"))


def issue_task(row: Issue, format: str, workdir: str, grader: Fields, **sections: str) -> Fields:
    """`sections` follow the problem statement, each under its name."""
    if not row.problem_statement.strip():
        raise Unsupported(f"'{row.instance_id}' has no problem statement")
    parts = [row.problem_statement.strip()]
    parts += [f"{name.title()}:\n{text.strip()}" for name, text in sections.items() if text.strip()]
    tests = {"fail_to_pass": row.fail_to_pass, "pass_to_pass": row.pass_to_pass}
    return {
        "id": row.instance_id,
        "prompt": PROMPT.format(workdir=workdir, issue="\n\n".join(parts)),
        "workdir": workdir,
        "limits": LIMITS,
        "reference_patch": row.patch or None,
        "grader": {"kind": "tests", "timeout": TIMEOUT} | tests | grader,
        "metadata": {"format": format, "domain": row.repo},
    }
