"""Cuts text into passages, and ranks them by BM25."""

import re
from collections.abc import Sequence

import numpy as np

LENGTH = 800  # characters
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")


def passages_of(text: str, length: int = LENGTH) -> list[str]:
    """Pieces that join up to the text, cut after a space where there is one."""
    return re.findall(rf".{{1,{length}}}\Z|.{{0,{length - 1}}}\s|.{{{length}}}", text, re.S)


class Index:
    def __init__(self, passages: Sequence[str]) -> None:
        from bm25s import BM25

        self._bm25 = BM25()
        self._bm25.index([_words(each) or [""] for each in passages], show_progress=False)

    def matches(self, query: str) -> list[int]:
        """The positions of the passages that share a word with the query, best first."""
        if not (words := _words(query)):
            return []
        scores = self._bm25.get_scores(words)
        found = np.flatnonzero(scores)
        return list(found[np.argsort(-scores[found], kind="stable")].tolist())


def _words(text: str) -> list[str]:
    return WORD.findall(text.casefold())
