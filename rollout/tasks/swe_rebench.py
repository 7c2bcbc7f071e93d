"""SWE-rebench-V2."""

import re
from typing import Annotated

from pydantic import BeforeValidator

from rollout.records.literals import decoded
from rollout.tasks.repository import Issue, issue_task
from rollout.tasks.row import Fields, Row

DURATION = r"\d+(?:\.\d+)?"
TIMING = re.compile(
    rf"\sin\s+{DURATION}\s+m?sec\b|[\[(]\s*{DURATION}\s*m?s\s*[\])]\s*$", re.IGNORECASE
)


class InstallConfig(Row):
    test_cmd: Annotated[str | list[str], BeforeValidator(decoded)]
    log_parser: str


class Instance(Issue):
    image_name: str
    test_patch: str
    install_config: Annotated[InstallConfig, BeforeValidator(decoded)]
    interface: str = ""


def convert(row: Instance) -> Fields:
    commands = row.install_config.test_cmd
    grader = {
        "test_patch": row.test_patch,
        "command": "\n".join(["set -e", *([commands] if isinstance(commands, str) else commands)]),
        "parser": f"swe-rebench/{row.install_config.log_parser}",
        "fail_to_pass": [without_timing(test) for test in row.fail_to_pass],
        "pass_to_pass": [without_timing(test) for test in row.pass_to_pass],
    }
    workdir = f"/{row.repo.rpartition('/')[2]}"
    task = issue_task(row, "swe-rebench", workdir, grader, interface=row.interface)
    return task | {"image": row.image_name}


def without_timing(test: str) -> str:
    """Some runners put a test's duration in its name."""
    return TIMING.sub("", test).strip()
