"""A prompt that grows without being copied."""

import numpy as np

from rollout.records.log import Tokens


class Prompt:
    """An immutable sequence of tokens that shares its prefix with the prompt it extends."""

    __slots__ = ("_before", "_length", "_tokens")

    def __init__(self, tokens: Tokens, before: "Prompt | None" = None) -> None:
        self._tokens, self._before = tokens, before
        self._length: int = len(tokens) + (before._length if before else 0)

    def __len__(self) -> int:
        return self._length

    def __add__(self, tokens: Tokens) -> "Prompt":
        return Prompt(tokens, self) if len(tokens) else self

    def array(self) -> Tokens:
        pieces, piece = [self._tokens], self
        while piece._before is not None:
            piece = piece._before
            pieces.append(piece._tokens)
        return np.concatenate(pieces[::-1])
