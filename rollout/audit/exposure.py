"""Finds protected content in what the policy was shown, unless the policy knew it already."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

WORD = re.compile(r"\w+")
ESCAPED_SPACE = re.compile(r"\\[nrt]")
IGNORED = str.maketrans({"'": '"'} | dict.fromkeys(" \t\r\n\\"))
TOGETHER = 3  # lines that must be seen at once
NEARBY = 6  # among this many that follow each other in the protected text


@dataclass(frozen=True, slots=True)
class Protected:
    kind: Literal["solution", "tests", "secret"]
    name: str
    lines: Sequence[str]  # the distinctive ones, in order


@dataclass(frozen=True, slots=True)
class Exposure:
    source: Protected
    lines: list[str]


class Watchlist:
    """Lines match whatever their spacing, quoting, escaping and prefix, such as `+` or `a.py:3:`.

    Each is filed under its longest word, so a text costs one pass, however much is protected.
    """

    def __init__(self, protected: Iterable[Protected]) -> None:
        self._sources = list(protected)
        self._known: set[str] = set()
        self._by_word: defaultdict[str, list[tuple[str, int, int]]] = defaultdict(list)
        for number, source in enumerate(self._sources):
            for position, line in enumerate(source.lines):
                spaced = ESCAPED_SPACE.sub(" ", line)
                word = max(WORD.findall(spaced), key=len, default="")
                self._by_word[word].append((spaced.translate(IGNORED), number, position))

    def learn(self, text: str) -> None:
        """Text that the policy wrote or was meant to see. Its lines can no longer leak."""
        self._known.update(line for line, _, _ in self._matches(text))

    def exposures(self, text: str) -> Iterator[Exposure]:
        positions: defaultdict[int, list[int]] = defaultdict(list)
        for line, number, position in self._matches(text):
            if line not in self._known:
                positions[number].append(position)
        for number, seen in sorted(positions.items()):
            source = self._sources[number]
            seen.sort()
            needed = 1 if source.kind == "secret" else min(TOGETHER, len(source.lines))
            if any(last - first < NEARBY for first, last in zip(seen, seen[needed - 1 :])):  # noqa: B905
                yield Exposure(source, [source.lines[position] for position in seen])

    def _matches(self, text: str) -> list[tuple[str, int, int]]:
        if not self._by_word:
            return []
        spaced = ESCAPED_SPACE.sub(" ", text)
        words = self._by_word.keys() & {"", *WORD.findall(spaced)}
        squeezed = spaced.translate(IGNORED) if words else ""
        return [entry for word in words for entry in self._by_word[word] if entry[0] in squeezed]
