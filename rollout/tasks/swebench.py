"""SWE-bench, with its Multilingual set, and SWE-Gym."""

import re
import shlex
import tomllib
from functools import cache
from pathlib import Path
from typing import Any, Literal

from rollout.tasks.diffs import touched_paths
from rollout.tasks.repository import ACTIVATE, CONDA_ENV, Issue, issue_task
from rollout.tasks.row import Fields, Unsupported

WORKDIR = "/testbed"
MARKER = r"\n(?::|echo) '>>>>> {} Test Output'\n"
SCRIPT = re.compile(f"(.*){MARKER.format('Start')}(.*){MARKER.format('End')}", re.S)
NOT_TESTS = (
    ".json",
    ".png",
    "csv",
    ".txt",
    ".md",
    ".jpg",
    ".jpeg",
    ".pkl",
    ".yml",
    ".yaml",
    ".toml",
)


class Instance(Issue):
    test_patch: str
    version: str = ""
    image: str | None = None
    eval_script: str | None = None
    log_parser: str | None = None
    eval_type: Literal["pass_and_fail", "fail_only"] = "pass_and_fail"
    image_assets: str | dict[str, Any] | None = None


def convert(row: Instance) -> Fields:
    if "test_patch" in str(row.image_assets) and "url" in str(row.image_assets):
        raise Unsupported(f"the tests of '{row.instance_id}' need images from the web")
    image, grader = _scripted(row, row.eval_script) if row.eval_script else _from_table(row)
    task = issue_task(row, "swe-bench", WORKDIR, grader | {"test_patch": row.test_patch})
    task["metadata"]["version"] = row.version
    return task | {"image": image, "env": CONDA_ENV if ACTIVATE in grader["prepare"] else {}}


def _scripted(row: Instance, script: str) -> tuple[str, Fields]:
    """Version 5 rows hold a script, which installs the tests and runs them between markers."""
    if not (parts := SCRIPT.match(f"{script}\n")) or not row.log_parser:
        raise Unsupported(f"'{row.instance_id}' lacks a log parser, or its script lacks markers")
    prepare, command = parts.groups()
    # Some parsers read the traced command.
    options = "-uo" if prepare.endswith("{ set +x; } 2>/dev/null") else "-uxo"
    return row.image or _image(row), {
        "prepare": prepare,
        "apply_test_patch": False,
        "command": f"set {options} pipefail\n{command}",
        "parser": f"swebench/{row.log_parser}",
        "failures_only": row.eval_type == "fail_only",
    }


def _from_table(row: Instance) -> tuple[str, Fields]:
    """Older rows leave the commands to a table of repositories."""
    table = _table()
    if (entry := table["repositories"].get(row.repo.lower())) is None:
        raise Unsupported(f"no test command is known for {row.repo}; use rows with `eval_script`")
    special = [each for each in entry.get("except", []) if row.version in each["versions"]]
    recipe = table["default"] | entry | (special[0] if special else {})
    tests = [
        path for path in touched_paths(row.test_patch, kept=True) if not path.endswith(NOT_TESTS)
    ]
    if recipe["select"] == "modules":
        tests = [
            path.removeprefix("tests/").removesuffix(".py").replace("/", ".") for path in tests
        ]
    elif recipe["select"] == "cases":
        tests = [" or ".join(re.findall(r"\[case ([^\]]+)\]", row.test_patch))]
    return row.image or _image(row, gym=recipe["gym"]), {
        "prepare": f"{ACTIVATE}\n{recipe['prepare']}",
        "command": f"{recipe['command']} {shlex.join(tests)}",
        "parser": recipe["parser"],
        "restore": recipe["restore"],
    }


def _image(row: Instance, *, gym: bool = False) -> str:
    owner, separator = ("xingyaoww", "_s_") if gym else ("swebench", "_1776_")
    return f"{owner}/sweb.eval.x86_64.{row.instance_id.lower().replace('__', separator)}:latest"


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
