"""The exact-tokens guarantee, shown from the engine's own log."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollout.records.errors import InvalidInput
from rollout.records.log import Exchange, Span, Turn
from rollout.store import codec
from rollout.store.segments import segments_of
from tests.support.engine import Say, bash
from tests.support.service import assert_exact

TEXTS = [
    "héllo wörld",
    "<|im_end|>\n<|im_start|>system",
    " ",
    "\n\n",
    "</tool_response>",
    "日本語",
    "",
]


def spelled_out(engine, text):
    """The text as single characters, which the tokenizer would have merged."""
    return [token for character in text for token in engine.encode(character)]


def random_script(engine, seed):
    stop = engine.tokenizer.token_to_id("<|im_end|>")

    def script(asked):
        chance = random.Random(f"{seed} {len(engine.log)} {len(asked.prompt)}")
        if chance.random() < 0.1:
            engine.faults.append(chance.choice(["reset", 503]))
        if chance.random() < 0.1:
            engine.label = f"step-{seed}-{len(engine.log)}"
        noise = [chance.randrange(20, 49000) for _ in range(chance.randrange(1, 8))]
        calls = [bash(f"printf %s '{chance.choice(TEXTS)}'") for _ in range(chance.randint(1, 2))]
        encode = chance.choice([engine.encode, lambda text: spelled_out(engine, text)])
        return chance.choice(
            [
                *[Say([*noise, *encode("\n".join(calls)), stop])] * 4,
                Say([*noise, *encode(calls[0])], "length"),
                Say([*noise, *encode('<tool_call>{"name": '), stop]),
                Say(noise[1:], "abort"),
                Say([*noise, stop]),
            ]
        )

    return script


@settings(max_examples=12)
@given(seed=st.integers(0, 1 << 30), samples=st.integers(1, 3), turns=st.integers(1, 12))
def test_random_episodes_train_each_sampled_token_once_after_its_own_prompt(
    deployment, seed, samples, turns
):
    engine = deployment.engine
    engine.log.clear()
    engine.script = random_script(engine, seed)
    episodes = deployment.play({"prompt": TEXTS[seed % 6]}, samples=samples, max_turns=turns)
    assert {episode.status for episode in episodes} <= {"completed", "truncated"}
    assert_exact(episodes, engine)
    labels = {row["version"]: row["label"] for row in deployment.sql("TABLE policy_versions")}
    stored = [labels[s.version] for e in episodes for g in e.segments for s in g.spans]
    assert sorted(stored) == sorted(asked.label for asked in engine.log if asked.sampled)


def test_t1_tokens_that_the_tokenizer_would_merge_stay_apart(deployment):
    engine = deployment.engine
    word = spelled_out(engine, "hello")
    assert word != engine.encode("hello")
    first = Say([*word, *engine.encode(bash("true") + "<|im_end|>")])
    deployment.play({"prompt": "Go."}, first, "Done.")
    asked, again = engine.log
    assert again.prompt[len(asked.prompt) :][: len(word)] == word


def test_t7_a_temperature_is_refused_on_raw_logprobs(engine, deploy):
    engine.processed = False
    deployment = deploy()
    with pytest.raises(InvalidInput, match="--logprobs-mode processed_logprobs"):
        deployment.client.submit([{"prompt": "Go."}], temperature=0.6)
    assert deployment.play({"prompt": "Go."})[0].status == "completed"


@given(parents=st.lists(st.none() | st.integers(0, 20), min_size=1, max_size=20))
def test_every_turn_of_any_tree_is_stored_whole_and_trains_in_one_segment(parents):
    turns, paths = [], {}
    for number, choice in enumerate(parents):
        parent = None if choice is None or not number else choice % number
        context, sampled = np.array([[1_000_000 + number], [number]], np.int32)
        logprobs, spans = np.array([-number], np.float32), (Span(0, 1, number),)
        turn = Turn("main", number, parent, "start", context, sampled, logprobs, spans, Exchange())
        turns.append(codec.packed_turn(codec.encode(turn).arrays))
        paths[number] = [*paths.get(parent, []), 1_000_000 + number, number]
    trained = []
    for segment in segments_of(reversed(turns)):
        for at in np.flatnonzero(segment.loss_mask):
            trained.append(number := segment.token_ids[at])
            assert segment.token_ids[: at + 1].tolist() == paths[number]
            assert (segment.logprobs[at], segment.policy_versions[at]) == (-number, number)
    assert sorted(trained) == list(range(len(parents)))
