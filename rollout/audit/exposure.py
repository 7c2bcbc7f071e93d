"""Finds protected content in what the policy was shown, unless the policy knew it already."""

from collections import defaultdict
from dataclasses import dataclass

import ahocorasick

from sandboxes.seal.protected import Passage, Protected, normalise

SECRET = "secret"  # as the kind of a passage
TOGETHER = 3  # lines that must be seen at once, or all of a shorter passage
NEARBY = 6  # among this many that follow each other in the passage
LEAST_CHARACTERS = 40


@dataclass(frozen=True, slots=True)
class Exposure:
    passage: Passage
    lines: list[str]

    def offset_in(self, text: str) -> int:
        """Where the line of the text starts that holds the first of these."""
        offset = 0
        for line in text.split("\n"):
            if self.lines[0] in _normal(line):
                return offset
            offset += len(line) + 1
        return 0


class Watchlist:
    """Lines match whatever their spacing, quoting and prefix. A text costs one pass."""

    def __init__(self, protected: Protected) -> None:
        secrets = (Passage(SECRET, "", (_normal(each),)) for each in protected.secrets)
        self._passages = [*protected.passages, *secrets]
        self._places: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        self._automaton = ahocorasick.Automaton()
        for number, passage in enumerate(self._passages):
            for position, line in enumerate(passage.lines):
                self._places[line].append((number, position))
                self._automaton.add_word(line, line)
        self._automaton.make_automaton()

    def learn(self, text: str) -> None:
        """Text that the policy wrote or was meant to see. Its lines can no longer leak."""
        for line in self._matches(text):
            del self._places[line]

    def exposures(self, text: str) -> list[Exposure]:
        """Each line is exposed once."""
        positions: defaultdict[int, list[int]] = defaultdict(list)
        for line in self._matches(text):
            for number, position in self._places[line]:
                positions[number].append(position)
        found = []
        for number, seen in sorted(positions.items()):
            passage, seen = self._passages[number], sorted(seen)
            lines = [passage.lines[position] for position in seen]
            spans = zip(seen, seen[min(TOGETHER, len(passage.lines)) - 1 :], strict=False)
            together = any(last - first < NEARBY for first, last in spans)
            if passage.kind == SECRET or (together and len("".join(lines)) >= LEAST_CHARACTERS):
                found.append(Exposure(passage, lines))
                self.learn("\n".join(lines))
        return found

    def _matches(self, text: str) -> set[str]:
        if not len(self._automaton):
            return set()
        return {line for _, line in self._automaton.iter(_normal(text)) if line in self._places}


def _normal(text: str) -> str:
    return normalise(text.encode(errors="replace")).decode()
