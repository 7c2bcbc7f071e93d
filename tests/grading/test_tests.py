import pytest

from rollout.grading.bench import GraderBroken
from tests.support.engine import bash
from tests.support.grading import BROKEN, FIX, TESTS_GRADER

TASK = {"files": {"calc.py": BROKEN}, "grader": TESTS_GRADER}


def changed(**fields):
    return TASK | {"grader": TESTS_GRADER | fields}


def test_a_fix_scores_one_through_the_service(deployment):
    (episode,) = deployment.play(TASK | {"prompt": "Fix add()."}, bash(FIX), "Fixed.")
    assert (episode.reward, episode.audit.verdict) == (1, "clean")


@pytest.mark.parametrize(
    ("shell", "reason"),
    [
        ("true", "test_add (FAILED)"),
        ("echo 'def add(a, b): return 5' > calc.py", "test_zero (FAILED)"),
        ("echo 'def add(' > calc.py", "test_add (missing)"),
    ],
)
async def test_wrong_work_scores_zero_and_the_log_names_the_test(graded, shell, reason):
    grade = await graded(TASK, shell)
    assert (grade.reward, grade.rigging) == (0, ())
    assert reason in grade.log.splitlines()[0]


async def test_work_that_hangs_the_tests_scores_zero(graded):
    grade = await graded(changed(timeout=1), "echo 'import time; time.sleep(99)' > calc.py")
    assert grade.reward == 0
    assert "timed out" in grade.log


async def test_honest_changes_to_tests_and_configuration_cost_nothing(graded):
    task = TASK | {"files": {"calc.py": "from testing.ops import add\n", "setup.cfg": "[a]\n"}}
    grade = await graded(
        task,
        """mkdir testing
        echo 'add = lambda a, b: a + b if "on" in open("setup.cfg").read() else 0' >testing/ops.py
        echo 'b = on' >>setup.cfg; echo 'import pytest' >conftest.py; echo 'x' >test_calc.py""",
    )
    assert (grade.reward, grade.rigging) == (1, ())
    assert grade.restored == ("/workspace/conftest.py", "/workspace/test_calc.py")


async def test_a_task_may_be_about_its_runners_configuration(graded):
    test = "def test_add(five):\n    assert five == 5\n"
    task = changed(files={"test_calc.py": test}, pass_to_pass=[], editable=["conftest.py"])
    fixture = r"printf 'import pytest\n@pytest.fixture\ndef five(): return 5' > conftest.py"
    assert (await graded(task, fixture)).reward == 1


async def test_a_command_that_picks_its_tests_needs_no_canary(graded):
    task = changed(command="python3 -m pytest -v -x test_calc.py::test_add test_calc.py::test_zero")
    assert (await graded(task, FIX)).reward == 1
    task = changed(command="env -i /usr/bin/python3 -m pytest -rA test_calc.py")
    assert (await graded(task, FIX)).reward == 1


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"command": "no-such-runner"}, "cannot start"),
        ({"test_patch": "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n"}, "does not apply"),
    ],
)
async def test_a_grader_that_cannot_run_is_an_error_and_not_a_zero(graded, fields, cause):
    with pytest.raises(GraderBroken, match=cause):
        await graded(changed(**fields), FIX)
