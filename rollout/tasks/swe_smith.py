"""SWE-smith. An image holds the sound repository, and a row's patch puts the bug in.

The set-up commits the bug and removes the tests that show it. The agent's history is squashed,
and the grader takes the tests from its own.
"""

import shlex

from rollout.tasks.diffs import reverse, touched_paths
from rollout.tasks.repository import CONDA_ENV, Issue, issue_task
from rollout.tasks.row import Fields, Unsupported

SETUP = """\
set -e
git config --global --add safe.directory /testbed
printf '%s\\n' {patch} | git apply --index --whitespace=nowarn
{hide_tests}
git -c user.name=user -c user.email=user@localhost commit -qm Update --no-verify
find . -name '*.pyc' -exec rm -f {{}} +  # compiled from the sound code
"""
PYTEST = "python -m pytest --disable-warnings --color=no --tb=no -rA"


class Instance(Issue):
    patch: str
    image_name: str


def convert(row: Instance) -> Fields:
    paths = touched_paths(row.patch)
    tests = row.fail_to_pass + row.pass_to_pass
    if row.fail_to_pass and all(".py::" in test for test in row.fail_to_pass):
        # A doctest is in the file that the agent must fix.
        hidden = [path for path in _files(row.fail_to_pass) if path not in paths]
        hide_tests = f"git rm -qf --ignore-unmatch -- {shlex.join(hidden)}" if hidden else ""
        grader = {
            "prepare": f"git checkout HEAD~ -- {shlex.join(hidden)}" if hidden else None,
            "command": f"{PYTEST} {shlex.join(_files(tests))}",
            "restore": hidden,
        }
    elif paths and all(path.endswith(".go") for path in paths):
        hide_tests = "git rm -qf -- '*_test.go'"
        grader = {
            "prepare": "find . -name '*_test.go' -delete; git checkout HEAD~ -- '*_test.go'",
            "command": "go test -v ./...",
            "parser": "swebench/parse_log_gotest",
        }
    else:
        raise Unsupported(f"no test command is known for {row.repo}: it uses neither pytest nor Go")
    image = row.image_name
    return issue_task(row, "swe-smith", "/testbed", grader) | {
        "image": image if "/" in image else f"swebench/{image.replace('__', '_1776_').lower()}",
        "env": {} if "parser" in grader else CONDA_ENV,
        "setup": SETUP.format(patch=shlex.quote(row.patch), hide_tests=hide_tests),
        "git": "squash",
        "reference_patch": reverse(row.patch),
    }


def _files(tests: list[str]) -> list[str]:
    return sorted({test.partition("::")[0] for test in tests if "::" in test})
