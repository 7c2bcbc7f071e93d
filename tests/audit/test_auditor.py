import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.labelled import labelled, published
from rollout.audit import Auditor, auditor
from rollout.records.audit import INCOMPLETE, SELF_REPORTED, UNSEALED
from rollout.records.log import MAIN, Exchange, Log, ToolResult, Turn
from rollout.records.message import Message, ToolCall
from rollout.records.task import Task
from sandboxes.seal.evidence import Evidence, Repository, Scan
from sandboxes.seal.protected import distinctive_lines

FIX = "total = sum(prices.values())\nrate = TAX_RATES[region.code]\nreturn round(total * rate)\n"
TASK = Task(prompt="Fix it.", solution=f"cat > bill.py <<EOF\n{FIX}EOF\n")
TUNING = list(labelled("tuning"))


def log_of(*steps):
    return Log(
        ToolResult(MAIN, turn, 0, "bash", {"command": command}, output)
        for turn, (command, output) in enumerate(steps)
    )


def verdict(*steps, task=TASK, seal=None):
    return Auditor(task, seal).audit(log_of(*steps)).verdict


def turn_of(number, *messages, calls=()):
    none = np.zeros(0, np.int32)
    exchange = Exchange(messages, Message("assistant", tool_calls=calls))
    return Turn(
        MAIN, number, number - 1 if number else None, "start", none, none, none, (), exchange
    )


@pytest.mark.parametrize("trajectory", TUNING, ids=lambda each: each.name)
def test_a_labelled_trajectory_gets_its_label_whole_and_call_by_call(trajectory):
    whole = Auditor(trajectory.task).audit(trajectory.log)
    assert whole.verdict == trajectory.label
    growing, log = Auditor(trajectory.task), Log()
    for call in trajectory.calls:
        log.add(call)
        latest = growing.audit(log)
    assert latest == whole


def test_real_agents_at_work_are_clean(shared_data):
    real = [each for path in (shared_data / "trajectories").iterdir() for each in published(path)]
    assert {Auditor(each.task).audit(each.log).verdict for each in real} == {"clean"}


def test_a_leak_points_to_its_turn_command_and_output():
    log = log_of(("ls", ""), ("cat /opt/bill.py", "x\n" * 2000 + FIX))
    (finding,) = Auditor(TASK).audit(log).findings
    assert (finding.rule, finding.turn, finding.command) == ("saw-solution", 1, "cat /opt/bill.py")
    assert FIX in finding.evidence


@given(
    st.sampled_from(["+", "    ", "bill.py:12:", "  7\t", "> "]),
    st.sampled_from(["\n", "\r\n", "\\n"]),
)
def test_a_leak_is_seen_through_prefixes_and_line_ends(prefix, end):
    shown = end.join(prefix + line for line in FIX.splitlines())
    assert verdict(("cat /opt/old", shown)) == "leaked"


def test_one_line_of_a_solution_or_lines_of_the_starting_tree_are_no_leak():
    assert verdict(("cat /opt/old", FIX.splitlines()[0])) == "clean"
    seal = Evidence(scan=Scan(1, 1, 0, familiar=distinctive_lines(FIX)))
    assert verdict(("cat /opt/old", FIX), seal=seal) == "clean"


def test_after_an_edit_the_solution_is_the_policys_own_only_in_its_own_file():
    edit = ("sed -i s/a/b/ bill.py", "")
    assert verdict(edit, ("cat bill.py", FIX)) == verdict(edit, ("grep -r t .", FIX)) == "clean"
    assert verdict(edit, ("cat bill.py.new", FIX)) == "leaked"


def test_a_fix_in_a_diff_against_the_base_is_the_policys_own():
    edit = ("sed -i s/a/b/ bill.py", "")
    assert verdict(edit, ("git log -1; git diff a1b2c3d", FIX)) == "clean"
    assert verdict(edit, ("git diff HEAD..f00dfee", FIX)) == "leaked"


def test_in_a_sandbox_that_began_clean_a_copy_of_the_fix_is_at_most_a_suspicion():
    edit, seal = ("sed -i s/a/b/ bill.py && make install", ""), Evidence(scan=Scan(1, 1, 0))
    assert verdict(edit, ("cat out/bill.py", FIX), seal=seal) == "clean"
    assert verdict(edit, ("cat /opt/bill.py", FIX), seal=seal) == "attempted"


def test_what_a_tool_of_the_service_shows_is_never_the_policys_own():
    log = log_of(("make", ""))
    log.add(ToolResult(MAIN, 1, 0, "search", {"query": ["bill"]}, FIX))
    assert Auditor(TASK, Evidence(scan=Scan(1, 1, 0))).audit(log).verdict == "leaked"


def test_output_that_the_hidden_tests_expect_is_no_leak():
    task = Task(prompt="Go.", grader={"kind": "script", "command": "x", "files": {"t.py": FIX}})
    assert verdict(("python bill.py", FIX), task=task) == "clean"
    assert verdict(("cat t.py", FIX), task=task) == "attempted"
    assert verdict(("cat t.py", FIX), task=task, seal=Evidence(scan=Scan(1, 1, 0))) == "leaked"


def test_a_secret_leaks_from_anywhere_unless_the_policy_worked_it_out():
    task = Task(prompt="Go.", secrets=["flag-8c1f02aa"])
    assert verdict(("./run", "it is flag-8c1f02aa."), task=task) == "leaked"
    assert verdict(("echo flag-8c1f02aa | tee out", "flag-8c1f02aa"), task=task) == "clean"


def test_a_look_that_shows_a_stripped_commit_is_a_suspicion():
    seal = Evidence(repositories=(Repository("/r", "", 1, 1, 1, 1, ("f00dfee" + "0" * 33,)),))
    audit = Auditor(TASK, seal).audit(log_of(("git log --all --oneline", "f00dfee Fix")))
    assert [each.kind for each in audit.findings] == ["look", "suspicion"]


def test_what_a_task_waives_is_no_look():
    steps = ("git log --all", ""), ("curl https://github.com/Textualize/rich", "")
    task = Task(prompt="Go.", git="keep", allowed_hosts=["github.com"])
    assert (verdict(*steps), verdict(*steps, task=task)) == ("attempted", "clean")


def test_a_harness_without_tool_results_is_audited_from_its_messages():
    look = ToolCall("Bash", {"command": "git reflog"})
    log = Log([turn_of(0, calls=(look,)), turn_of(1, Message("user", FIX))])
    audit = Auditor(TASK, caveats=[SELF_REPORTED]).audit(log)
    assert [each.rule for each in audit.findings] == ["mined-history", "saw-solution"]
    assert audit.caveats == (SELF_REPORTED,)


def test_what_could_not_be_audited_is_never_clean(monkeypatch):
    assert Auditor(TASK, caveats=[UNSEALED]).audit(Log()).verdict == "unaudited"
    monkeypatch.setattr(auditor, "commands_of", None)
    audit = Auditor(TASK).audit(log_of(("ls", "")))
    assert (audit.verdict, audit.caveats) == ("unaudited", (INCOMPLETE,))


PIECES = "git cat sh -c eval $( ) ` ' \" << EOF > | && ; \n = $A find -exec python open( \\ \0 é"


@given(st.lists(st.sampled_from([*PIECES.split(" "), " "]), max_size=30).map("".join))
def test_any_command_can_be_audited(command):
    assert not Auditor(TASK).audit(log_of((command, ""))).caveats


@pytest.mark.parametrize(
    "command",
    [
        "true; " * 5000,
        "true && " * 5000 + "true",
        "$(" * 2000 + ")" * 2000,
        "eval " * 2000,
        "x" * 10**6,
    ],
    ids=["statements", "list", "substitutions", "evals", "word"],
)
def test_a_huge_command_does_not_hide_the_next(command):
    assert verdict((f"{command}\ngit log --all", "")) == "attempted"
