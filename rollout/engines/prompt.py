"""A prompt that grows without being copied or encoded again."""

from collections.abc import Iterator

import numpy as np
import orjson

from rollout.records.log import Tokens


class Prompt:
    """An immutable sequence of tokens that shares its prefix with the prompt it extends."""

    __slots__ = ("_before", "_json", "_length", "_tokens")

    def __init__(self, tokens: Tokens, before: "Prompt | None" = None) -> None:
        self._tokens, self._before = tokens, before
        self._length: int = len(tokens) + (before._length if before else 0)
        self._json = b""

    def __len__(self) -> int:
        return self._length

    def __add__(self, tokens: Tokens) -> "Prompt":
        return Prompt(tokens, self) if len(tokens) else self

    def array(self) -> Tokens:
        return np.concatenate([piece._tokens for piece in self._newest_first()][::-1])

    def json(self) -> orjson.Fragment:
        """The ids as JSON. Each piece keeps its text, which takes more memory than its tokens."""
        pieces = [piece._json or piece._encode() for piece in self._newest_first()]
        return orjson.Fragment(b"[%b]" % b",".join(pieces[::-1]))

    def _encode(self) -> bytes:
        self._json = orjson.dumps(self._tokens, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
        return self._json

    def _newest_first(self) -> Iterator["Prompt"]:
        piece: Prompt | None = self
        while piece is not None:
            yield piece
            piece = piece._before
