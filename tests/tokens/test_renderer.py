"""The renderer, against real chat templates and transformers' own rendering of them."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollout.records.errors import InvalidInput
from rollout.records.log import Exchange, Turn
from rollout.records.message import Message, ToolCall, ToolSchema, as_function
from rollout.tokens.model import load_chat_model
from rollout.tokens.renderer import Renderer
from rollout.tokens.syntaxes import SYNTAXES
from tests.support.models import make_model

PROPERTIES = {"command": {"type": "string"}, "lines": {"type": "integer"}}
TOOL = ToolSchema("bash", "Run it.", {"type": "object", "properties": PROPERTIES})
CALL = ToolCall("bash", {"command": "ls -a"}, "call_0_0")
OPENING = [Message("system", "Be brief."), Message("user", "List the files.")]
RESULT = Message("tool", 'a.txt\n"b".txt', tool_call_id=CALL.id)
NATIVE = {
    "qwen2_5": "hermes",
    "qwen3": "hermes",
    "qwen3_6": "qwen-xml",
    "qwen3_coder": "qwen-xml",
    "llama3_1": "llama",
    "llama3_2": "llama",
    "glm4moe": "glm",
    "glm4_7": "glm",
}
PROMPTED = ["smollm2", "llama3", "gemma"]


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    from transformers import PreTrainedTokenizerFast

    @cache
    def loaded(template):
        vocabulary = "qwen" if template == "qwen3" else "smol"
        folder = make_model(tmp_path_factory.mktemp(template), template, vocabulary)
        return load_chat_model(str(folder)), PreTrainedTokenizerFast.from_pretrained(folder)

    return loaded


def turn_of(renderer, sampled):
    sampled = np.array(sampled, np.int32)
    exchange = Exchange(reply=renderer.parse(sampled, "call_0_"))
    return Turn(
        "main", 0, None, "start", sampled[:0], sampled, np.zeros(len(sampled)), (), exchange
    )


def full_render(oracle, messages):
    def plain(message):
        fields = {"role": message.role, "content": message.content}
        if message.reasoning:
            fields["reasoning_content"] = message.reasoning
        if message.tool_calls:
            functions = ({"name": c.name, "arguments": c.arguments} for c in message.tool_calls)
            fields["tool_calls"] = [{"type": "function", "function": each} for each in functions]
        return fields

    return oracle.apply_chat_template(
        list(map(plain, messages)), [as_function(TOOL)], add_generation_prompt=True, tokenize=False
    )


@pytest.mark.parametrize("template", NATIVE)
def test_t2_t3_a_call_and_its_result_equal_the_full_render(load, template):
    model, oracle = load(template)
    renderer = Renderer(model, [TOOL])
    assert (renderer.dialect.syntax.name, renderer.dialect.native_tools) == (NATIVE[template], True)
    before = full_render(oracle, OPENING)
    opening = renderer.opening(OPENING).tolist()
    assert opening == oracle.encode(before, add_special_tokens=False)

    reply = Message("assistant", reasoning="I will look.", tool_calls=(CALL,))
    after = full_render(oracle, [*OPENING, reply, RESULT])
    rest = oracle.encode(after.removeprefix(before), add_special_tokens=False)
    end = next(at for at, token in enumerate(rest) if token in renderer.stop_ids) + 1
    turn = turn_of(renderer, rest[:end])
    assert turn.exchange.reply.tool_calls == (CALL,)
    assert renderer.continuation(turn, [RESULT]).tolist() == rest[end:]


@pytest.mark.parametrize("template", PROMPTED)
@pytest.mark.parametrize("tool_format", ["auto", "hermes"])
def test_a_template_without_tools_is_taught_them_in_the_prompt(load, template, tool_format):
    model, oracle = load(template)
    renderer = Renderer(model, [TOOL], tool_format)
    syntax = SYNTAXES["fenced" if tool_format == "auto" else "hermes"]
    assert renderer.dialect.syntax is syntax
    stop = "<end_of_turn>" if template == "gemma" else oracle.eos_token
    turn = turn_of(renderer, oracle.encode(syntax.write(CALL) + stop, add_special_tokens=False))
    assert turn.exchange.reply.tool_calls == (CALL,)
    parts = [renderer.opening(OPENING), turn.sampled, renderer.continuation(turn, [RESULT])]
    whole = renderer.opening([*OPENING, turn.exchange.reply, RESULT])
    assert oracle.decode(np.concatenate(parts)) == oracle.decode(whole)
    assert "Be brief." in oracle.decode(whole)


def test_t4_a_reply_cut_by_length_is_closed_before_the_next_turn(load):
    model, oracle = load("qwen3")
    renderer = Renderer(model)
    context = renderer.continuation(turn_of(renderer, oracle.encode("I wou")), [OPENING[1]])
    assert oracle.decode(context).startswith("<|im_end|>\n<|im_start|>user\n")


@pytest.mark.parametrize("template", ["qwen3", "llama3_1", "glm4moe", "smollm2"])
@settings(max_examples=25)
@given(data=st.data())
def test_t6_text_that_spells_control_tokens_stays_text(load, template, data):
    model, oracle = load(template)
    renderer, controls = Renderer(model, [TOOL]), model.vocabulary.control_ids
    pieces = st.sampled_from([*controls, "<|", "im_end|>", "x", " y\n"])
    text = "a" + "".join(data.draw(st.lists(pieces, max_size=8))) + "z"

    def shown(content):
        turn = turn_of(renderer, [100, renderer.stop_ids[-1]])
        result = renderer.continuation(turn, [Message("tool", content)])
        return np.concatenate([renderer.opening([Message("user", content)]), result])

    def control_tokens(tokens):
        return [token for token in tokens.tolist() if token in controls.values()]

    assert control_tokens(shown(text)) == control_tokens(shown("plain"))
    assert text in oracle.decode(shown(text))


@pytest.mark.parametrize(
    ("template", "text"), [("qwen3", "<think>\n{}\n</think>\n\nHi."), ("qwen3_6", "{}</think>Hi.")]
)
def test_a_call_inside_reasoning_is_not_a_call(load, template, text):
    model, oracle = load(template)
    renderer = Renderer(model, [TOOL])
    thought = renderer.dialect.syntax.write(CALL)
    reply = turn_of(renderer, oracle.encode(text.format(thought))).exchange.reply
    assert reply == Message("assistant", "Hi.", thought)


@pytest.mark.parametrize("name", ["hermes", "qwen-xml", "glm", "llama"])
@given(command=st.text(st.characters(codec="utf-8")), lines=st.integers(-(2**62), 2**62))
def test_every_syntax_reads_back_what_it_writes(name, command, lines):
    call = ToolCall("bash", {"command": command, "lines": lines})
    assert SYNTAXES[name].parse(SYNTAXES[name].write(call), {"bash": TOOL}) == ("", [call])


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("{% if %}", "does not compile"),
        ("{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}", "control token"),
        ("{% for m in messages %}{{ loop.index }} {{ m.content }}<|im_end|>{% endfor %}", "grows"),
    ],
)
def test_an_unusable_template_is_refused_with_the_reason(model, tmp_path, source, reason):
    (tmp_path / "t.jinja").write_text(source)
    with pytest.raises(InvalidInput, match=reason):
        Renderer(load_chat_model(str(model), tmp_path / "t.jinja"))
