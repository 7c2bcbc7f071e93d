import json
import subprocess
import sys

import pytest

from rollout.grading.parsers import Parsers, parse_json, parse_pytest
from rollout.grading.verdict import objection, unpassed
from rollout.records.command_graders import TestsGrader
from rollout.records.errors import InvalidInput
from rollout.records.task import Task
from rollout.tasks import read_tasks
from sandboxes.sandbox import Result
from tests.support.grading import TESTS_GRADER

SUITE = """\
import pytest
@pytest.mark.parametrize("word", ["a b", "x - y", "[z]"])
def test_words(word): assert word != "x - y", "see [1] - [2]"
def test_prints():
    print("PASSED test_s.py::test_ghost\\ntest_s.py::test_ghost PASSED")
@pytest.fixture
def untidy():
    yield
    raise OSError
def test_teardown(untidy): pass
@pytest.mark.xfail
def test_known(): assert False
"""
STATUSES = {
    "test_s.py::test_words[a b]": "PASSED",
    "test_s.py::test_words[x - y]": "FAILED",
    "test_s.py::test_words[[z]]": "PASSED",
    "test_s.py::test_prints": "PASSED",
    "test_s.py::test_teardown": "ERROR",
    "test_s.py::test_known": "XFAIL",
}
TASK = Task(prompt="Go.")


def grader(*tests, **fields):
    return TestsGrader(kind="tests", command="test", fail_to_pass=tests, **fields)


@pytest.mark.parametrize("options", ["-rA", "-v", "-qq -rA --color=yes"])
def test_pytests_own_logs_are_read(tmp_path, options):
    (tmp_path / "test_s.py").write_text(SUITE)
    command = [sys.executable, "-m", "pytest", *options.split()]
    variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    log = subprocess.run(
        command, cwd=tmp_path, env=variables, capture_output=True, text=True
    ).stdout
    assert parse_pytest(log) == STATUSES
    assert parse_pytest(log[: log.index("ERRORS")]) == {}


def test_a_json_report_ends_the_log():
    report = json.dumps({"tests": [{"name": "a", "status": "passed"}]}, indent=2)
    assert parse_json(f"{{noise}}\n{report}\n") == parse_json(report) == {"a": "PASSED"}
    assert parse_json(f"{report}\nKilled") == {}


def test_an_id_that_was_cut_off_needs_every_test_that_it_fits():
    statuses = {"t[a b]": "PASSED", "t[a c]": "FAILED", "t[b c]": "PASSED", "tt": "PASSED"}
    assert unpassed(grader("t[a", "t[b", "t"), statuses) == {"t[a": "FAILED", "t": "missing"}


def test_a_runner_that_names_only_failures_must_still_have_run():
    lenient, fine = grader("a", failures_only=True), Result(0, b"")
    assert objection(lenient, {"b": "FAILED"}, fine) is None
    assert "a (FAILED)" in objection(lenient, {"a": "FAILED"}, fine)
    assert objection(lenient, {}, fine) == "no test was reported"


@pytest.mark.parametrize("name", ["getmoto__moto", "pydantic__pydantic"])
def test_verdicts_equal_upstreams_reports(shared_data, name):
    report = json.loads((shared_data / f"test-logs/{name}.report.json").read_text())
    lists = {key.lower(): report["tests_status"][key] for key in ("FAIL_TO_PASS", "PASS_TO_PASS")}
    tests = {key: each["success"] + each["failure"] for key, each in lists.items()}
    listed = TestsGrader(kind="tests", command="test", **tests)
    statuses = parse_pytest((shared_data / f"test-logs/{name}.log").read_text())
    assert set(unpassed(listed, statuses)) == {
        t for each in lists.values() for t in each["failure"]
    }
    assert (objection(listed, statuses, Result(0, b"")) is None) == report["resolved"]


@pytest.mark.slow
async def test_every_parser_that_public_rows_name_is_there(kit, shared_data):
    for name in (
        "swebench_lite_dev.parquet",
        "swebench_multilingual.parquet",
        "swe_gym_5rows.jsonl",
    ):
        tasks = list(read_tasks(shared_data / name))
        assert await kit.gradable(tasks, skip=False) == tasks
    log = (shared_data / "test-logs/gin-gonic__gin.log").read_text()
    statuses = await kit.parsers.parse("swebench/parse_log_gotest", log, TASK)
    assert statuses["TestBasicAuth"] == "PASSED"


async def test_rebench_parsers_come_from_the_operators_checkout(kit, tmp_path):
    (tmp_path / "lib/agent").mkdir(parents=True)
    source = "NAME_TO_PARSER = {'lines': lambda log: dict.fromkeys(log.splitlines(), 'PASSED')}"
    (tmp_path / "lib/agent/log_parsers.py").write_text(source)
    with pytest.raises(InvalidInput, match="--swe-rebench-checkout"):
        await kit.parsers.check("swe-rebench/lines")
    parsers = Parsers({}, tmp_path, kit.apart)
    assert await parsers.parse("swe-rebench/lines", "adds (12ms)", TASK) == {"adds": "PASSED"}
    with pytest.raises(InvalidInput, match="no log parser 'swe-rebench/words'"):
        await parsers.check("swe-rebench/words")


def test_a_missing_parser_is_refused_at_submit_or_skipped_and_counted(deployment, caplog):
    tasks = [{"id": "odd", "prompt": "Go.", "grader": TESTS_GRADER | {"parser": "ant"}}, TASK]
    with pytest.raises(InvalidInput, match="'odd': there is no log parser 'ant'"):
        deployment.client.submit(tasks)
    assert deployment.client.submit(tasks, skip_unsupported=True).wait().tasks == 1
    assert "cannot grade them: 1" in caplog.text
