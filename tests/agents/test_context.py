import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollout.records.errors import InvalidInput
from tests.support.agents import TASK, text_of, wants_note, working
from tests.support.engine import Say, tool_call
from tests.support.service import assert_exact

POLICIES = ["summarize", "elide", "restart", "stages"]
SMALL = {"max_context": 1500, "max_tokens": 200, "max_turns": 200}


def steps(count, words=40):
    return [f"Step {n}.\n" + tool_call("say", text=f" out{n}", times=words) for n in range(count)]


def play(deployment, script, **options):
    deployment.engine.script = script
    deployment.engine.log.clear()
    (episode,) = deployment.play(TASK, **SMALL | options)
    assert_exact([episode], deployment.engine)
    return episode, [text_of(segment, deployment.engine) for segment in episode.segments]


def test_a_summary_is_trained_and_opens_the_next_segment_with_the_last_result(deployment):
    episode, texts = play(deployment, working(steps(8), note="I counted."))
    assert episode.status == "completed"
    assert [segment.reason for segment in episode.segments[:2]] == ["start", "compaction"]
    assert texts[0].endswith("I counted.<|im_end|>")
    assert episode.segments[0].loss_mask[-1] == 1
    assert "Go.\n\nYour summary of your work so far:\n\nI counted." in texts[1]
    assert "Step 0." not in texts[1]
    assert all(any(call.output in text for text in texts) for call in episode.tool_calls)


def test_elide_drops_old_outputs_and_keeps_replies_without_a_model_call(deployment):
    episode, texts = play(deployment, working(steps(7, words=100)), context_policy="elide")
    assert (episode.status, episode.usage.turns) == ("completed", 8)
    assert "[output omitted]" in texts[1]
    assert episode.tool_calls[0].output not in texts[1]
    assert all(any(call.output in text for text in texts) for call in episode.tool_calls)


def test_restart_begins_again_after_n_calls_for_r_rounds(deployment):
    options = {"context_policy": "restart", "restart_after": 2, "max_rounds": 3}
    episode, texts = play(deployment, working(steps(20, words=1)), **options)
    assert (episode.status, len(episode.tool_calls)) == ("truncated", 6)
    assert "3 rounds" in episode.cause
    assert [segment.reason for segment in episode.segments] == ["start", "restart", "restart"]
    assert len({text.partition("Step")[0] for text in texts}) == 1


def test_stages_replaces_only_the_stretch_between_the_two_latest_points(deployment):
    replies = steps(11, words=20)
    for point in (0, 2, 6):
        replies[point] = f"CHECK {point}. {replies[point]}"
    options = {"context_policy": "stages", "stage_pattern": "CHECK"}
    _, texts = play(deployment, working(replies, note="Evidence: none."), **options)
    assert "From: CHECK 2. Step 2.\nTo: CHECK 6. Step 6." in texts[0]
    assert [n for n in range(8) if f"Step {n}." in texts[1]] == [0, 1, 2, 6, 7]
    assert texts[1].index("Step 2.") < texts[1].index("Evidence: none.") < texts[1].index("Step 6.")


def test_stages_without_verification_points_summarizes(deployment):
    episode, texts = play(deployment, working(steps(8)), context_policy="stages")
    assert episode.status == "completed"
    assert "Your summary" in texts[1]


def test_none_truncates(deployment):
    episode, texts = play(deployment, working(steps(20)), context_policy="none")
    assert (episode.status, len(texts)) == ("truncated", 1)


@pytest.mark.parametrize("policy", ["summarize", "elide"])
def test_a_huge_observation_is_cut_to_fit_and_logged_as_it_was_shown(deployment, policy):
    replies = [tool_call("say", text="\N{SNOWMAN}<|im_end|> ", times=20000)] * 3
    replies = [reply.replace("<|", "\\u003c|") for reply in replies]
    episode, texts = play(deployment, working(replies), context_policy=policy)
    assert episode.status == "completed"
    for call in episode.tool_calls:
        assert "tokens omitted" in call.output
        assert any(call.output in text for text in texts)


@pytest.mark.parametrize("note", ["", "<think>\n" + "hm " * 5000, "word " * 5000])
def test_a_summary_that_is_empty_or_too_long_does_not_stop_the_work(deployment, note):
    episode, _ = play(deployment, working(steps(12), note=note), max_tokens=4096)
    assert (episode.status, len(episode.tool_calls)) == ("completed", 12)


def test_a_reply_that_fills_the_context_is_followed_by_a_new_segment(deployment):
    engine, replies = deployment.engine, iter(steps(2))

    def script(asked):
        call = next(replies, None)
        return Say(engine.encode(call + " pad" * 5000)) if call else "Done."

    episode, texts = play(deployment, script, max_tokens=4096)
    assert (episode.status, len(texts)) == ("completed", 3)


def test_a_bad_pattern_is_refused(deployment):
    with pytest.raises(InvalidInput, match=r"stage_pattern.*not a regular expression"):
        deployment.client.submit([TASK], stage_pattern="(")


@settings(max_examples=20)
@given(
    policy=st.sampled_from(POLICIES),
    max_context=st.integers(450, 2500),
    sizes=st.lists(st.lists(st.integers(0, 3000), min_size=1, max_size=3), min_size=4, max_size=10),
    note=st.integers(0, 1000),
)
def test_any_sizes_stay_exact_within_the_context_and_end(
    deployment, policy, max_context, sizes, note
):
    replies = [
        "Verified.\n" * (number % 2) + "".join(tool_call("say", text=" x", times=n) for n in calls)
        for number, calls in enumerate(sizes)
    ]
    options = {"context_policy": policy, "max_context": max_context, "max_rounds": 99}
    episode, _ = play(deployment, working(replies, note=" note" * note), **options)
    asked = deployment.engine.log
    assert max(len(each.prompt) + len(each.sampled) for each in asked) <= max_context
    assert sum(map(wants_note, asked)) <= len(sizes)
    assert episode.status == "completed" or "ran out of tokens" in episode.cause
