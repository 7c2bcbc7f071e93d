"""Decides, from the statuses in a log, whether the listed tests passed."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from itertools import takewhile

from rollout.records.command_graders import TestsGrader
from sandboxes.sandbox import Result

FAILURES = {"FAILED", "ERROR"}


def objection(grader: TestsGrader, statuses: Mapping[str, str], result: Result) -> str | None:
    """Why this run of the tests earns nothing, or None."""
    if result.timed_out:
        return f"the tests timed out after {grader.timeout:g} seconds"
    if not statuses:
        return "no test was reported"
    if failed := unpassed(grader, statuses):
        names = ", ".join(f"{test} ({status})" for test, status in list(failed.items())[:10])
        return f"{len(failed)} of the listed tests did not pass: {names}"
    if result.exit_code and FAILURES.isdisjoint(statuses.values()):
        return f"the tests exited with {result.exit_code}, yet reported no failure"
    return None


def unpassed(grader: TestsGrader, statuses: Mapping[str, str]) -> dict[str, str]:
    """The listed tests that did not pass, with what the log says of each."""
    if grader.failures_only:
        listed = grader.fail_to_pass + grader.pass_to_pass
        return {test: statuses[test] for test in listed if statuses.get(test) in FAILURES}
    # Code under test can declare an expected failure, which fixes nothing.
    declared = any("xfail" in text for text in [grader.test_patch or "", *grader.files.values()])
    fixing = {"PASSED", "XFAIL"} if declared else {"PASSED"}
    return _outside(fixing, grader.fail_to_pass, statuses) | _outside(
        {"PASSED", "XFAIL"}, grader.pass_to_pass, statuses
    )


def _outside(passes: set[str], tests: Iterable[str], statuses: Mapping[str, str]) -> dict[str, str]:
    names, failed = sorted(statuses), {}
    for test in tests:
        matches: Iterable[str] = [test] if test in statuses else []
        if not matches and test.count("[") > test.count("]"):  # cut off inside its parameter
            matches = _starting_with(test, names)
        if wrong := ({statuses[name] for name in matches} or {"missing"}) - passes:
            failed[test] = min(wrong)
    return failed


def _starting_with(prefix: str, names: list[str]) -> Iterable[str]:
    return takewhile(lambda name: name.startswith(prefix), names[bisect_left(names, prefix) :])
