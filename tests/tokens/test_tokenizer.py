import json

import fastokens
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollout.tokens import tokenizer
from rollout.tokens.vocabulary import Vocabulary
from tests.support.models import QWEN, make_model, template_source

PIECES = st.sampled_from(
    [*QWEN["special"], *QWEN["markers"], " ", "\r\n", "'LL", "1234", "e\u0301"]
)
TEXTS = st.lists(PIECES | st.text(max_size=8), max_size=12).map("".join)


def like_qwen(config):
    config["normalizer"] = {"type": "NFC"}


def like_llama(config):
    config["model"]["ignore_merges"] = True


@pytest.mark.parametrize(
    ("name", "adjust"),
    [("smol", like_llama), pytest.param("qwen", like_qwen, marks=pytest.mark.slow)],
)
def test_both_libraries_give_the_same_ids_and_text(tmp_path, monkeypatch, name, adjust):
    config = json.loads((make_model(tmp_path, vocabulary=name) / "tokenizer.json").read_bytes())
    adjust(config)
    arguments = json.dumps(config).encode(), template_source("qwen3")
    fast = Vocabulary(*arguments)
    monkeypatch.setattr(tokenizer, "_is_plain_byte_level", lambda _: False)
    general = Vocabulary(*arguments)
    assert isinstance(fast._tokenizer, fastokens.Tokenizer)
    assert fast.size == general.size

    @settings(max_examples=400)
    @given(TEXTS, TEXTS, st.lists(st.integers(0, 600) | st.integers(fast.size - 9, fast.size + 9)))
    def agree(template, message, ids):
        ours, theirs = (each.encode(template + each.defuse(message)) for each in (fast, general))
        assert ours.tolist() == theirs.tolist()
        assert fast.decode([0, *ids]) == general.decode([0, *ids])

    agree()


def test_a_token_that_swallows_space_is_left_to_the_general_library(model):
    config = json.loads((model / "tokenizer.json").read_bytes())
    next(each for each in config["added_tokens"] if each["content"] == "<|im_end|>")["rstrip"] = (
        True
    )
    vocabulary = Vocabulary(json.dumps(config).encode(), "")
    assert vocabulary.encode("<|im_end|>  \n").tolist() == [vocabulary.control_ids["<|im_end|>"]]
