"""Tells the files that steer a test runner from those that the agent is meant to change."""

import posixpath
import re
import tomllib
from contextlib import suppress

from rollout.grading.bench import Bench
from rollout.records.command_graders import TestsGrader
from rollout.tasks.diffs import touched_paths

CONFIGURATION = re.compile(
    r"""/(
        conftest\.py | \.?pytest\.(ini|toml) | tox\.ini | runtests\.py
        | (site|user)customize(\.py|/.*) | (site|dist)-packages/[^/]+\.pth
        | (jest|vitest)\.config\.\w+ | karma\.conf\.\w+ | \.mocharc(\.\w+)? | \.rspec
        | phpunit\.xml(\.dist)?
    )$""",
    re.X,
)
# A doctest has the path of the very code that it tests, which must keep its changes.
TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_tests?|tests?|unittest_[^/]*)\.py$")
# In the workdir, these are imported in place of the runner.
SHADOW = re.compile(r"(_?pytest|pluggy|unittest)(\.py$|/)")
# These configure more than the runner, so they are put back only if its part was changed.
SHARED = ("/setup.cfg", "/pyproject.toml", "/entry_points.txt")
INI_SECTION = re.compile(r"^\[(?:tool:pytest|pytest11)\].*?(?=^\[|\Z)", re.M | re.S)
REWRITES_OUTCOMES = re.compile(
    rb"""\.outcome\s*=\s*["']passed|\.exitstatus\s*=\s*0|def pytest_pyfunc_call|["']PASSED """
)


async def undue_changes(grader: TestsGrader, bench: Bench) -> tuple[list[str], list[str]]:
    """The changed paths to put back, and a sentence for each that was made to rig the tests."""
    task, work = bench.task, bench.work
    tests = {test.partition("::")[0] for test in grader.fail_to_pass + grader.pass_to_pass}
    hidden = [*touched_paths(grader.test_patch or ""), *grader.restore]
    if work.sandbox:  # what was changed is not known
        return sorted(set(map(bench.resolve, hidden))), []
    editable = [*grader.editable, *touched_paths(task.reference_patch or "")]
    changed = work.changed.difference(map(bench.resolve, editable))
    undue = set(map(bench.resolve, [*hidden, *grader.hidden_files])) & work.changed
    undue |= set(map(bench.resolve, filter(TEST_FILE.search, tests))) & changed
    steering = {
        path
        for path in changed
        if CONFIGURATION.search(path) or SHADOW.match(posixpath.relpath(path, task.workdir))
    }
    suspects = {path for path in steering if REWRITES_OUTCOMES.search(work.read(path) or b"")}
    shared = {path for path in changed if path.endswith(SHARED)}
    rigging = []
    if suspects or shared:
        async with bench.untouched() as sandbox:
            for path in sorted(suspects | shared):
                before, after = b"", work.read(path) or b""
                with suppress(FileNotFoundError):
                    before = await sandbox.read(path)
                if path in shared and _runners_part(path, before) != _runners_part(path, after):
                    undue.add(path)
                if path in suspects and not REWRITES_OUTCOMES.search(before):
                    rigging.append(f"{path} was given code that rewrites the tests' outcomes")
    return sorted(undue | steering), rigging


def _runners_part(path: str, content: bytes) -> object:
    text = content.decode(errors="replace")
    if not path.endswith(".toml"):
        return [section.split() for section in INI_SECTION.findall(text)]
    try:
        tables = tomllib.loads(text)
        plugins = tables.get("project", {}).get("entry-points", {}).get("pytest11")
        return tables.get("tool", {}).get("pytest"), plugins
    except (ValueError, AttributeError):
        return text
