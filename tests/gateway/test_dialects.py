import asyncio

import pytest

from rollout.gateway import routes
from tests.support.engine import bash
from tests.support.service import assert_exact
from tests.support.speakers import SPEAKERS, Chat, Messages, Responses

each_dialect = pytest.mark.parametrize("speaker", SPEAKERS)
streamed_and_not = pytest.mark.parametrize("stream", [False, True])
GO = [{"role": "user", "content": "Go."}]


@each_dialect
@streamed_and_not
def test_a_tool_conversation_is_one_segment_of_exact_tokens(served, outside, speaker, stream):
    first = f"<think>\nLook twice.\n</think>\n\nLooking.\n{bash('ls')}\n{bash('pwd')}"
    opened = outside(first, bash("cat é"), "Done ✓", "Welcome.")
    harness, heard = speaker(opened.session, stream), []
    harness.say("Go.")
    for _ in range(4):
        heard.append(harness.listen())
        for id, _, arguments in heard[-1].calls:
            harness.report(id, f"ran {arguments['command']} <|im_end|>")
        if not heard[-1].calls:
            harness.say("Thanks.")
    episode = opened.end(0.5)

    assert [each.text for each in heard] == ["Looking.", "", "Done ✓", "Welcome."]
    assert heard[0].reasoning == "Look twice."
    assert [each.usage for each in heard] == [
        (len(asked.prompt), len(asked.sampled)) for asked in served.engine.log
    ]
    assert [segment.reason for segment in episode.segments] == ["start"]
    assert_exact([episode], served.engine)
    assert (episode.status, episode.reward, episode.answer) == ("completed", 0.5, "Welcome.")
    assert [
        (call.arguments["command"], call.output, call.self_reported) for call in episode.tool_calls
    ] == [(command, f"ran {command} <|im_end|>", True) for command in ("ls", "pwd", "cat é")]


@each_dialect
@streamed_and_not
def test_a_full_context_has_the_words_that_harnesses_look_for(outside, speaker, stream):
    opened = outside(max_context=400)
    harness = speaker(opened.session, stream)
    harness.say("word " * 500)
    words = (
        r"prompt is too long: \d+ tokens > 399" if speaker is Messages else "context length is 400"
    )
    with pytest.raises(harness.errors.BadRequestError, match=words):
        harness.listen()
    episode = opened.end(0)
    assert (episode.status, episode.cause) == ("truncated", "the context of 400 tokens is full")


def test_a_harness_that_recovers_from_a_full_context_completes(outside):
    opened = outside(max_context=400)
    long = {"messages": [{"role": "user", "content": "word " * 300_000}]}
    assert opened.post("chat/completions", long)[1]["error"]["code"] == "context_length_exceeded"
    opened.chat(GO)
    assert opened.end(1).status == "completed"


@each_dialect
def test_a_reply_cut_by_length_says_so(outside, speaker):
    harness = speaker(outside("word " * 50).session)
    harness.say("Go.")
    heard = harness.listen(limit=5)
    assert (heard.cut, heard.usage[1]) == (True, 5)


@pytest.mark.parametrize(
    ("speaker", "part"),
    [
        (Chat, {"type": "image_url", "image_url": {"url": "data:,"}}),
        (Responses, {"type": "input_image", "image_url": "data:,"}),
        (Messages, {"type": "image", "source": {"type": "base64", "data": ""}}),
    ],
)
def test_an_image_is_refused_by_name(outside, speaker, part):
    harness = speaker(outside().session)
    harness.say([part])
    with pytest.raises(harness.errors.BadRequestError, match=part["type"]):
        harness.listen()


@each_dialect
def test_a_key_opens_only_its_own_session(outside, speaker):
    harness = speaker(outside().session, api_key=outside().session.api_key)
    harness.say("Go.")
    with pytest.raises(harness.errors.AuthenticationError):
        harness.listen()


@each_dialect
def test_a_slow_stream_is_kept_alive_and_carries_a_late_error(
    served, outside, speaker, monkeypatch
):
    async def slowly(asked):
        await asyncio.sleep(0.1)
        served.engine.faults.extend([500] * 4)
        return "Done."

    monkeypatch.setattr(routes, "PING_SECONDS", 0.02)
    served.engine.script = slowly
    harness = speaker(outside().session, stream=True)
    harness.say("Go.")
    assert harness.listen().text == "Done."
    harness.say("Again.")
    if speaker is Responses:
        events = harness.client.responses.create(model="m", input=harness.history, stream=True)
        assert [event.response.error.code for event in events] == ["server_error"]
    else:
        with pytest.raises(harness.errors.APIError, match="unavailable"):
            harness.listen()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"{", "not valid"),
        (b'{"messages": [{"role": "user", "content": "\xff"}]}', "not valid"),
        ({"messages": [{"role": "king"}]}, "messages[0].role"),
        ({"messages": []}, "last message"),
        ({"messages": [*GO, {"role": "assistant", "content": "Sure"}]}, "prefill"),
        ({"messages": GO, "n": 2}, "'n'"),
        ({"messages": GO, "max_tokens": 0}, "max_tokens"),
        ({"messages": GO, "stop": list("abcde")}, "at most 4"),
        ({"messages": GO, "tools": [{"type": "custom"}]}, "custom"),
    ],
)
def test_a_bad_request_names_its_cause_and_spoils_nothing(outside, body, words):
    opened = outside()
    status, reply = opened.post("chat/completions", body)
    assert (status, words in reply["error"]["message"]) == (400, True)
    assert opened.chat(GO)["content"] == "Done."


def test_the_runs_sampling_wins_and_the_record_says_so(served, outside):
    opened = outside(max_tokens=100)
    opened.chat(GO, temperature=0, top_p=1, tool_choice="required", max_tokens=5000)
    params = served.engine.log[0].params
    assert (params["temperature"], params["max_tokens"]) == (1, 100)
    assert opened.end(1).overridden == ("temperature=0.0", 'tool_choice="required"')


def test_template_variables_pass_through(served, outside):
    outside().chat(GO, chat_template_kwargs={"enable_thinking": False})
    assert served.engine.log[0].text.endswith("</think>\n\n")


def test_a_stop_sequence_is_trained_but_not_shown(served, outside):
    opened = outside("Act. Observation:", "Done.")
    reply = opened.chat(GO, stop="Observation:")
    assert (reply["content"], served.engine.log[0].params["stop"]) == ("Act. ", ["Observation:"])
    opened.chat([*GO, reply, *GO])
    assert len(opened.end(1).segments) == 1


def test_a_broken_call_is_shown_as_a_call_to_no_tool(served, outside):
    opened = outside('<tool_call>{"name": "bash", "arguments": {</tool_call>', "Sorry.")
    harness = Chat(opened.session)
    harness.say("Go.")
    ((id, name, arguments),) = harness.listen().calls
    assert (name, "not valid" in arguments["error"]) == ("invalid_tool_call", True)
    harness.report(id, "No such tool.")
    harness.listen()
    assert len(opened.end(0).segments) == 1


def test_a_previous_response_stands_for_its_conversation(served, outside):
    opened = outside("One.", "Two.")
    create = Responses(opened.session).client.responses.create
    first = create(model="m", instructions="Count.", input="Go.")
    second = create(model="m", instructions="Count.", input="More.", previous_response_id=first.id)
    assert (second.output_text, len(opened.end(1).segments)) == ("Two.", 1)


def test_counted_tokens_are_those_that_the_engine_gets(served, outside):
    messages = Messages(outside().session).client.messages
    counted = messages.count_tokens(model="m", messages=GO).input_tokens
    messages.create(model="m", messages=GO, max_tokens=10)
    assert [len(asked.prompt) for asked in served.engine.log] == [counted]
