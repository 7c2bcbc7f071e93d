"""Loads a `tokenizer.json` so that the spelling of a special token is encoded as plain text."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import fastokens
import orjson
import tokenizers

# Texts are short, and threads that spin between them would cost more than they save.
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")


class Loaded(NamedTuple):
    tokenizer: Any  # of either library: they add, look up and decode tokens alike
    size: int  # one past the highest id
    encode: Callable[[str], list[int]]


def load_tokenizer(config: dict[str, Any]) -> Loaded:
    if _is_plain_byte_level(config):
        with suppress(ValueError):  # it has a step that fastokens lacks
            return _fast(config)
    return _general(config)


def _is_plain_byte_level(config: dict[str, Any]) -> bool:
    """The kind for which tests show that the two libraries agree."""
    kinds = [(config.get(part) or {}).get("type") for part in ("model", "decoder", "normalizer")]
    flags = ("lstrip", "rstrip", "single_word")
    odd = any(token[flag] for token in config["added_tokens"] for flag in flags)
    return kinds in (["BPE", "ByteLevel", None], ["BPE", "ByteLevel", "NFC"]) and not odd


def _fast(config: dict[str, Any]) -> Loaded:
    tokenizer = fastokens.Tokenizer.from_json_str(orjson.dumps(config).decode())
    ids = [*config["model"]["vocab"].values(), *(token["id"] for token in config["added_tokens"])]
    return Loaded(
        tokenizer, max(ids) + 1, lambda text: tokenizer.encode(text, split_special_tokens=True).ids
    )


def _general(config: dict[str, Any]) -> Loaded:
    tokenizer = tokenizers.Tokenizer.from_str(orjson.dumps(config).decode())
    tokenizer.encode_special_tokens = True
    return Loaded(
        tokenizer,
        max(tokenizer.get_vocab().values()) + 1,
        lambda text: tokenizer.encode_batch_fast([text], add_special_tokens=False)[0].ids,
    )
