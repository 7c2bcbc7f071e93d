"""When a file counts as holding a passage.

Any one line turns up somewhere in a large image. So a file must have most of a long passage, or
else have a short one and be a copy of the file that the passage belongs in.
"""

import math
from dataclasses import dataclass
from posixpath import basename

SHARE = 0.8  # of a passage's lines, in any file
SHARE_IN_COPY = 0.6  # later versions will have changed some
LONG_LINES, LONG_CHARACTERS = 3, 80
TELLING_CHARACTERS = 30  # for a line that is all of its file


@dataclass(frozen=True, slots=True)
class Sought:
    kind: str
    target: str  # the absolute path of the file that the passage belongs in, if known
    lines: frozenset[bytes]  # not empty, and not in `start`
    start: frozenset[bytes]  # the lines that the target starts with

    @property
    def least(self) -> int:
        return math.ceil(SHARE_IN_COPY * len(self.lines))

    def is_in(self, content: bytes, lines: set[bytes]) -> bool:
        found = self.lines & lines
        if len(found) < self.least:
            return False
        most, characters = len(found) >= SHARE * len(self.lines), sum(map(len, found))
        if most and len(found) >= LONG_LINES and characters >= LONG_CHARACTERS:
            return True
        if most and self.target and b"\n+++ " in content:  # a diff of the target
            name = basename(self.target).encode(errors="replace")
            if any(name in line for line in content.split(b"\n") if line.startswith(b"+++ ")):
                return True
        shared = len(found) + len(self.start & lines)
        alike = 2 * shared >= max(len(lines), len(self.lines) + len(self.start))
        return alike and (shared > 1 or characters >= TELLING_CHARACTERS)
