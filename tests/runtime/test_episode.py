import asyncio

import pytest

from tests.support.engine import Say, bash, in_order, tool_call
from tests.support.service import assert_exact, eventually

TASK = {"prompt": "Go."}
FIX_ADD = {
    "prompt": "add() is wrong. Fix it.",
    "files": {"calc.sh": "add() { echo $(($1 - $2)); }\n", "old.txt": ""},
    "grader": {
        "kind": "script",
        "files": {"hidden.sh": '. ./calc.sh; test "$(add 2 3)" = 5 && test ! -e old.txt'},
        "command": "sh hidden.sh",
    },
}


def test_a_fix_is_graded_in_a_fresh_sandbox_with_files_that_the_agent_never_saw(deployment):
    fix = bash("ls; sed -i 's/ - / + /' calc.sh; rm old.txt")
    (episode,) = deployment.play(FIX_ADD, fix, "Fixed.")
    assert (episode.status, episode.reward, episode.answer) == ("completed", 1, "Fixed.")
    assert episode.tool_calls[0].output == "calc.sh\nold.txt\n"
    assert_exact([episode], deployment.engine)


def test_doing_nothing_scores_zero_and_no_grader_scores_null(deployment):
    episodes = deployment.play([FIX_ADD, TASK], "Done.")
    assert [episode.reward for episode in episodes] == [0, None]


def test_t5_bad_calls_are_shown_and_the_episode_goes_on(deployment):
    replies = [
        '<tool_call>{"name": "bash", "arguments": {"command": "ls"</tool_call>',
        '<tool_call>{"name": "bash", "arguments": null}</tool_call>',
        tool_call("teleport", to="home"),
        tool_call("bash", cmd="ls"),
        bash("echo \0"),
    ]
    (episode,) = deployment.play(TASK, *replies, "Sorry.")
    hints = ["not valid", "JSON object", "unknown tool 'teleport'", "'command'", "NUL"]
    for call, hint in zip(episode.tool_calls, hints, strict=True):
        assert call.output.startswith("Error")
        assert hint in call.output
    assert episode.status == "completed"
    assert_exact([episode], deployment.engine)


def test_a_turn_is_committed_before_its_tool_call_runs(deployment):
    deployment.engine.script = in_order(bash("sleep 60"), "Done.")
    run = deployment.client.submit([TASK])
    parts = eventually(lambda: deployment.sql("SELECT part FROM log"))
    assert [row["part"] for row in parts] == [0]
    assert run.cancel().cancelled == 1


@pytest.mark.parametrize(
    ("options", "cause", "turns"),
    [
        ({"max_turns": 3}, "3 turns", 3),
        ({"max_episode_tokens": 30}, "30 tokens", 2),
        ({"max_seconds": 0.4}, "0.4 seconds", 1),
        ({"max_context": 10}, "context of 10", 0),
    ],
)
def test_a_spent_budget_truncates_and_is_still_graded(deployment, options, cause, turns):
    (episode,) = deployment.play(FIX_ADD, bash("sleep 0.5"), **options)
    assert (episode.status, episode.reward, episode.usage.turns) == ("truncated", 0, turns)
    assert cause in episode.cause


def test_a_reply_cut_by_length_is_truncated(deployment):
    (episode,) = deployment.play(TASK, "word " * 50, max_tokens=5)
    assert (episode.status, episode.segments[0].loss_mask.sum()) == ("truncated", 5)


def test_an_aborted_reply_is_continued_with_each_tokens_own_version(deployment):
    engine = deployment.engine

    def script(asked):
        if not asked.text.endswith("Half"):
            return Say(engine.encode("Half"), "abort")
        engine.label = "step-1"
        return " and half."

    engine.script = script
    (episode,) = deployment.play(TASK)
    assert (episode.answer, episode.usage.turns) == ("Half and half.", 1)
    assert [span.version for span in episode.segments[0].spans] == [0, 1]
    assert_exact([episode], engine)


def test_a_broken_setup_fails_with_its_cause_and_no_reward(deployment):
    (episode,) = deployment.play(FIX_ADD | {"setup": "echo no such package; exit 4"})
    assert (episode.status, episode.reward) == ("failed", None)
    assert "no such package" in episode.cause
    assert not deployment.engine.log


def test_an_engine_fault_costs_an_attempt_and_leaves_no_trace_in_the_data(deployment):
    deployment.engine.faults.extend([500] * 4)
    (episode,) = deployment.play(TASK, "Done.")
    assert episode.status == "completed"
    faults = [row["fault"] for row in deployment.sql("SELECT fault FROM attempts ORDER BY id")]
    assert "scripted failure 500" in faults[0]
    assert faults[1:] == [None]


def test_t8_an_engine_that_always_refuses_halts_the_run_until_it_is_submitted_again(deploy):
    deployment = deploy(concurrency=2)
    deployment.engine.faults.extend([400] * 1000)
    tasks = [{"prompt": f"Task {number}."} for number in range(12)]
    status = deployment.client.submit(tasks, name="t8").wait()
    assert status.state == "halted"
    assert "scripted failure 400" in status.error
    assert status.failed < 8
    deployment.engine.faults.clear()
    status = deployment.client.submit(tasks, name="t8").wait()
    assert (status.state, status.ended) == ("finished", 12)


def test_t9_a_reset_request_is_aborted_and_recorded_once(deployment):
    deployment.engine.faults.append("reset")
    (episode,) = deployment.play(TASK, "Done.")
    assert deployment.engine.aborted == deployment.engine.dropped
    assert len(deployment.engine.aborted) == episode.usage.turns == 1


def test_cancelling_a_run_aborts_its_requests(deployment):
    waiting = []

    async def never(asked):
        waiting.append(asked.request_id)
        await asyncio.sleep(600)

    deployment.engine.script = never
    run = deployment.client.submit([TASK], samples=2)
    eventually(lambda: len(waiting) == 2)
    run.cancel()
    eventually(lambda: sorted(deployment.engine.aborted) == sorted(waiting))
    assert [episode.status for episode in run.episodes()] == ["cancelled"] * 2
    assert list(run.batches()) == []
