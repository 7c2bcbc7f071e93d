import asyncio
import copy
import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.engine import bash
from tests.support.service import assert_exact
from tests.support.speakers import CHAT_TOOLS

THOUGHTFUL = f"<think>\nHmm.\n</think>\n\nLooking.\n{bash('ls')}"


def said(role, content):
    return {"role": role, "content": content}


OPENING = [said("system", "Work."), said("user", "Go.")]


def result(reply, text="a.txt"):
    return said("tool", text) | {"tool_call_id": reply["tool_calls"][0]["id"]}


def reasons(episode):
    return [(segment.agent, segment.reason) for segment in episode.segments]


def numbered():
    """A script whose replies all differ."""
    numbers = itertools.count()
    return lambda _: f"<think>\nHmm.\n</think>\n\nStep.\n{bash(f'echo {next(numbers)}')}"


def test_h1_a_turn_replayed_without_thinking_and_reformatted_continues(served, outside):
    opened = outside(THOUGHTFUL, "Done.")
    opened.chat(OPENING, tools=CHAT_TOOLS)
    function = {"name": "bash", "arguments": '{\n  "timeout": null,\n  "command" : "ls"\n}'}
    replayed = said("assistant", "Looking.\n\n") | {
        "tool_calls": [{"id": "x", "function": function}]
    }
    body = {"messages": [*OPENING, replayed, result(replayed)], "tools": CHAT_TOOLS}
    usage = opened.post("chat/completions", body)[1]["usage"]
    episode = opened.end(1)
    assert reasons(episode) == [("main", "start")]
    assert "Hmm." in served.engine.log[1].text
    assert usage["total_tokens"] == len(episode.segments[0].token_ids)
    assert [call.output for call in episode.tool_calls] == ["a.txt"]
    assert_exact([episode], served.engine)


@pytest.mark.parametrize("tools", [CHAT_TOOLS, []])
@pytest.mark.parametrize("title_at", [0, 1, 2])
def test_h2_a_side_request_is_its_own_auxiliary_segment(served, outside, tools, title_at):
    opened, history = outside("First.", "Second."), list(OPENING)
    for turn in range(3):
        if turn == title_at:
            opened.chat([said("system", "Write a title."), said("user", "Go.")])
        else:
            history += [opened.chat(history, tools=tools), said("user", "More.")]
    episode = opened.end(1)
    assert sorted((each.reason, len(each.spans)) for each in episode.segments) == [
        ("auxiliary", 1),
        ("start", 2),
    ]
    assert episode.answer == "Second."
    assert_exact([episode], served.engine)


def test_h3_an_sdk_that_gives_up_and_retries_gets_the_same_reply(served, outside):
    asked = []

    async def slowly(request):
        asked.append(request)
        await asyncio.sleep(0.5)
        return f"Reply {len(asked)}."

    served.engine.script = slowly
    opened = outside()
    access = {"base_url": opened.session.openai_url, "api_key": opened.session.api_key}
    create = openai.OpenAI(
        **access, timeout=0.3, max_retries=8
    ).chat.completions.with_raw_response.create
    response = create(model="m", messages=OPENING)
    assert response.retries_taken > 0
    assert response.parse().choices[0].message.content == "Reply 1."
    assert (len(asked), opened.end(1).usage.turns) == (1, 1)


def test_only_the_same_idempotency_key_repeats_a_reply_even_past_the_budget(served, outside):
    served.engine.script = numbered()
    opened = outside(max_turns=2)
    one, two, again = (opened.chat(OPENING, {"Idempotency-Key": key}) for key in "aba")
    assert one == again != two
    status, body = opened.post("chat/completions", {"messages": OPENING})
    assert (status, body["error"]["code"]) == (403, "budget_spent")
    episode = opened.end(1)
    assert (episode.status, episode.usage.turns) == ("truncated", 2)


def test_h4_identical_requests_are_branches_whose_prefix_trains_once(served, outside):
    opened = outside(THOUGHTFUL)
    reply = opened.chat(OPENING, tools=CHAT_TOOLS)
    both = asyncio.Barrier(2)

    async def together(_):
        return f"Branch {await both.wait()}."

    served.engine.script = together
    history = [*OPENING, reply, result(reply)]
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda _: opened.chat(history, tools=CHAT_TOOLS), range(2)))
    episode = opened.end(1)
    assert sorted(each["content"] for each in replies) == ["Branch 0.", "Branch 1."]
    assert [(each.reason, len(each.spans)) for each in episode.segments] == [
        ("start", 2),
        ("fork", 1),
    ]
    assert len(episode.tool_calls) == 1
    assert_exact([episode], served.engine)


def test_twins_that_differ_only_in_thought_are_each_continued(served, outside):
    thoughts = itertools.count()
    served.engine.script = lambda _: f"<think>\nIdea {next(thoughts)}.\n</think>\n\n{bash('ls')}"
    opened = outside()
    for twin in [opened.chat(OPENING, tools=CHAT_TOOLS) for _ in range(2)]:
        thought = twin.pop("reasoning_content")
        opened.chat([*OPENING, twin, result(twin)], tools=CHAT_TOOLS)
        assert thought in served.engine.log[-1].text


def test_each_real_rewrite_starts_a_segment_with_its_reason(served, outside):
    served.engine.script = numbered()
    opened, history = outside(), list(OPENING)
    for _ in range(3):
        history += [reply := opened.chat(history, tools=CHAT_TOOLS), result(reply)]
    history[3] = history[3] | {"content": "[elided]"}
    opened.chat(history, tools=CHAT_TOOLS)
    opened.chat([OPENING[0], said("user", "So far: three steps.")], tools=CHAT_TOOLS)
    opened.chat([said("system", "Search."), said("user", "Find it.")], tools=CHAT_TOOLS)
    episode = opened.end(1)
    assert reasons(episode) == [
        ("main", "start"),
        ("main", "compaction"),
        ("main", "compaction"),
        ("subagent-1", "start"),
    ]
    assert "[elided]" in served.engine.log[3].text
    assert [call.output for call in episode.tool_calls] == ["a.txt"] * 3
    assert_exact([episode], served.engine)


@pytest.mark.parametrize(("old_reasoning", "segments"), [("keep", 1), ("template", 2)])
def test_a_run_can_follow_a_template_that_drops_reasoning(served, outside, old_reasoning, segments):
    opened = outside(THOUGHTFUL, "Done.", old_reasoning=old_reasoning)
    history = [*OPENING, reply := opened.chat(OPENING, tools=CHAT_TOOLS), result(reply)]
    for _ in range(3):
        history += [opened.chat(history, tools=CHAT_TOOLS), said("user", "More.")]
    episode = opened.end(1)
    kept = ["Hmm." in asked.text for asked in served.engine.log]
    assert kept == [False, True, *[old_reasoning == "keep"] * 2]
    assert len(episode.segments) == segments
    assert_exact([episode], served.engine)


def forget_thoughts(history, _):
    return [{k: v for k, v in each.items() if k != "reasoning_content"} for each in history]


def reformat(history, salt):
    history = copy.deepcopy(history)
    for message, following in itertools.pairwise(history):
        for call in message.get("tool_calls", ()):
            call["id"] = following["tool_call_id"] = f"id-{salt}"
            function = call["function"]
            function["arguments"] = json.dumps(json.loads(function["arguments"]), indent=salt)
            message["content"] += "\n"
    return history


def edit(history, at):
    at %= len(history)
    return [*history[:at], history[at] | {"content": f"Edit {at}."}, *history[at + 1 :]]


def rewind(history, at):
    return history[: 2 + 2 * (at % (len(history) // 2))]


def drop_a_step(history, at):
    at = len(rewind(history, at))
    return history[:at] + history[at + 2 :]


HARMLESS = [lambda history, _: history, forget_thoughts, reformat]
EDITS = st.tuples(st.sampled_from([*HARMLESS, edit, rewind, drop_a_step]), st.integers(0, 20))


@settings(max_examples=25)
@given(st.lists(EDITS, min_size=2, max_size=10))
def test_however_a_history_is_edited_the_engine_sees_it_and_every_turn_trains_once(
    served, outside, edits
):
    engine = served.engine
    engine.log.clear()
    engine.script = numbered()
    opened, history, rewrites = outside(), list(OPENING), 0
    for turn, (change, salt) in enumerate(edits):
        history = change(history, salt)
        rewrites += change not in HARMLESS
        reply = opened.chat(history, tools=CHAT_TOOLS)
        asked = engine.log[-1]
        if turn and change in HARMLESS:
            before = engine.log[-2].prompt + engine.log[-2].sampled
            assert asked.prompt[: len(before)] == before
        rest = asked.text
        for message in history:
            _, found, rest = rest.partition(message["content"].strip())
            assert found
        assert asked.turn == sum(each["role"] == "assistant" for each in history)
        history = [*history, reply, result(reply, f"Output {turn}.")]
    episode = opened.end(1)
    assert len(episode.segments) <= 1 + rewrites
    assert_exact([episode], engine)
