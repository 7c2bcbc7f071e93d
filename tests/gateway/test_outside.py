import time

import pytest

from rollout.records.audit import SELF_REPORTED, UNSEALED
from rollout.records.errors import Conflict, InvalidInput
from rollout.server.background import background_service
from tests.support.engine import bash
from tests.support.service import assert_exact, eventually
from tests.support.speakers import CHAT_TOOLS, Chat

GO = [{"role": "user", "content": "Go."}]
QUESTION = {
    "prompt": "Six sevens?",
    "solution": "echo 42",
    "grader": {"kind": "answer", "answer": "42"},
}


def test_sessions_fill_groups_for_a_trainer_and_are_marked_as_not_sealed(served):
    run = served.client.submit([{"prompt": "Go."}], outside=True, samples=3)
    for reward, session in enumerate(run.sessions()):
        harness = Chat(session)
        harness.say(session.task["prompt"])
        harness.listen()
        assert session.finish(reward) == ("completed", reward) == session.finish(99)
    batch = next(run.batches())
    assert [episode.reward for episode in batch.episodes] == [0, 1, 2]
    audit = batch.episodes[0].audit
    assert (audit.verdict, set(audit.caveats)) == ("unaudited", {SELF_REPORTED, UNSEALED})
    assert_exact(batch.episodes, served.engine)


def test_a_grader_scores_the_answer_and_stays_private(outside):
    opened = outside("42", task=QUESTION)
    assert opened.session.task.keys() == {"id", "prompt"}
    opened.chat(GO)
    assert opened.end().reward == 1
    assert opened.post("chat/completions", {"messages": GO})[0] == 401


def test_what_cannot_be_done_is_refused_with_its_cause(served, outside):
    opened = outside(task={"prompt": "Go.", "grader": {"kind": "script", "command": "true"}})
    with pytest.raises(InvalidInput, match="give a reward"):
        opened.session.finish()
    with pytest.raises(InvalidInput, match="finite"):
        opened.session.finish(float("nan"))
    assert opened.run.open_session() is None
    played = served.client.submit([{"prompt": "Go."}])
    with pytest.raises(Conflict, match="outside=True"):
        played.open_session()
    played.wait()


def test_an_engine_fault_discards_the_attempt_whatever_the_harness_posts(served, outside):
    opened = outside()
    served.engine.faults.extend([500] * 4)
    assert opened.post("chat/completions", {"messages": GO})[0] == 503
    assert opened.session.finish(0) == ("failed", None)
    opened.session = opened.run.open_session()
    opened.chat(GO)
    assert opened.end(1).reward == 1


def test_a_harness_that_raises_gives_its_episode_back(outside):
    opened = outside(max_attempts=2)
    for _ in range(2):
        with pytest.raises(OSError, match="disk"), opened.session:
            raise OSError("disk")
        opened.session = opened.run.open_session()
    (episode,) = opened.run.episodes()
    assert (episode.status, episode.cause) == ("failed", "OSError('disk')")


def test_a_silent_session_expires_and_its_episode_is_offered_again(outside):
    opened = outside(lease_seconds=0.1)
    time.sleep(0.1)
    again = eventually(opened.run.open_session)
    assert again.episode_id == opened.session.episode_id
    assert opened.post("chat/completions", {"messages": GO})[0] == 401
    assert opened.session.finish(1).status == "failed"
    assert again.finish(0).reward == 0


def test_a_session_moves_between_replicas_and_outlives_their_restarts(served, outside):
    served.engine.script = lambda asked: f"<think>\nHmm.\n</think>\n\n{bash(f'echo {asked.turn}')}"
    settings, history = served.service.backend.settings, list(GO)

    def step(base):
        reply = opened.chat(history, base=base, tools=CHAT_TOOLS)
        retried = opened.chat(
            history, {"X-Stainless-Retry-Count": "1"}, served.service.http, tools=CHAT_TOOLS
        )
        assert retried == reply
        result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "ok"}
        history.extend([reply, result])

    opened = outside(max_turns=6)
    with background_service(settings, work=False) as first:
        for base in (first.http, served.service.http, first.http, first.http):
            step(base)
    with background_service(settings, work=False) as second:
        for base in (second.http, served.service.http):
            step(base)
        assert opened.post("chat/completions", {"messages": history}, base=second.http)[0] == 403
    episode = opened.end(1)
    assert (episode.status, len(episode.segments), episode.usage.turns) == ("truncated", 1, 6)
    assert len(episode.tool_calls) == 6
    assert_exact([episode], served.engine)
