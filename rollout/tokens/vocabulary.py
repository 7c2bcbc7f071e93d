"""Encoding in which only the chat template can make a control token.

Before rendering, `defuse` swaps each control token's spelling in a message for a placeholder. The
spellings left in the rendered text are then the template's own: `encode` turns those into private
aliases that the tokenizer knows, and the placeholders back into spellings that it does not.
"""

import re
import secrets
from collections.abc import Iterable, Sequence

import numpy as np
import orjson
from tokenizers import AddedToken

from rollout.records.log import Tokens
from rollout.tokens.tokenizer import load_tokenizer


class Vocabulary:
    def __init__(self, tokenizer_json: bytes, template: str) -> None:
        """Control tokens are the special ones and the markers, such as `<think>`, in `template`."""
        config = orjson.loads(tokenizer_json) | {"truncation": None, "padding": None}
        added = config["added_tokens"]
        special = [token["content"] for token in added if token["special"]]
        controls = [
            token
            for token in added
            if token["special"] or (token["content"].strip() and token["content"] in template)
        ]
        for token in controls:
            token["special"] = True
        self._tokenizer, self.size, self._encode = load_tokenizer(config)
        self.control_ids = {token["content"]: int(token["id"]) for token in controls}
        self.control = alternatives(self.control_ids)
        self._special = alternatives(special)

        key = secrets.token_hex(6)
        self._placeholders = {text: f"{key}t{id}_" for text, id in self.control_ids.items()}
        aliases = {text: f"{key}c{id}_" for text, id in self.control_ids.items()}
        self._swaps = aliases | {held: text for text, held in self._placeholders.items()}
        self._swappable = re.compile(rf"{key}t\d+_|{self.control.pattern}")
        self._tokenizer.add_tokens([_alias(aliases[each["content"]], each) for each in controls])
        self._true_ids = np.arange(self.size + len(controls), dtype=np.int32)
        for text, alias in aliases.items():
            self._true_ids[self._tokenizer.token_to_id(alias)] = self.control_ids[text]

    def defuse(self, text: str, *, markers: bool = True) -> str:
        """Make control tokens in `text` plain text; without `markers`, only the special ones."""
        pattern = self.control if markers else self._special
        return pattern.sub(lambda found: self._placeholders[found[0]], text)

    def encode(self, rendered: str) -> Tokens:
        text = self._swappable.sub(lambda found: self._swaps[found[0]], rendered)
        return self._true_ids.take(np.array(self._encode(text), np.intp))

    def decode(self, tokens: Tokens | Sequence[int]) -> str:
        ids = np.asarray(tokens)
        # A model's output layer is often padded past its vocabulary, where the aliases now are.
        return str(self._tokenizer.decode(ids[ids < self.size].tolist(), skip_special_tokens=False))


def alternatives(texts: Iterable[str]) -> re.Pattern[str]:
    """A pattern for any of the texts, longest first."""
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")


def _alias(text: str, token: dict[str, object]) -> AddedToken:
    return AddedToken(text, **{flag: token[flag] for flag in ("lstrip", "rstrip", "normalized")})
