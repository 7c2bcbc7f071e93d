"""Unified diffs, as task sets carry them."""

import codecs
import re

HEADER = re.compile(r'^diff --git (a/.+?|"a/.+?") (b/.+?|"b/.+")\r?$', re.M)
PLAIN_HEADER = re.compile(r"^--- ([^\t\r\n]+).*\n\+\+\+ ([^\t\r\n]+).*\n@@ ", re.M)


def touched_paths(diff: str) -> list[str]:
    """Every path that the diff changes, adds or removes, in order."""
    pairs = HEADER.findall(diff) or PLAIN_HEADER.findall(diff)
    names = (_unquote(name) for pair in pairs for name in pair if name != "/dev/null")
    return list(dict.fromkeys(name.partition("/")[2] for name in names))


def _unquote(name: str) -> str:
    if not name.startswith('"'):
        return name
    return codecs.decode(name[1:-1], "unicode_escape").encode("latin-1").decode(errors="replace")
