"""Unified diffs, as task sets carry them."""

import codecs
import re

HEADER = re.compile(r'^diff --git (a/.+?|"a/.+?") (b/.+?|"b/.+")\r?$', re.M)
PLAIN_HEADER = re.compile(r"^--- ([^\t\r\n]+).*\n\+\+\+ ([^\t\r\n]+).*\n@@ ", re.M)
SECTION = re.compile(r"^--- ([^\n]+)\n\+\+\+ ([^\n]+)\n(.*)", re.M | re.S)


def touched_paths(diff: str, *, kept: bool = False) -> list[str]:
    """Every path that the diff changes, adds or removes, in order; or those that it leaves."""
    pairs = HEADER.findall(diff) or PLAIN_HEADER.findall(diff)
    if kept:
        pairs = [[new] for _, new in PLAIN_HEADER.findall(diff)]
    names = (_unquote(name) for pair in pairs for name in pair if name != "/dev/null")
    return list(dict.fromkeys(name.partition("/")[2] for name in names))


def reverse(diff: str) -> str:
    """The diff that undoes a diff of text files."""

    def swap(match: re.Match[str]) -> str:
        old, new, hunks = match.groups()
        hunks = re.sub(r"^@@ -(\S+) \+(\S+)", r"@@ -\2 +\1", hunks, flags=re.M)
        hunks = re.sub(r"^[-+]", lambda sign: "+" if sign[0] == "-" else "-", hunks, flags=re.M)
        return f"--- {new.replace('b/', 'a/', 1)}\n+++ {old.replace('a/', 'b/', 1)}\n{hunks}"

    sections = (SECTION.search(section) for section in re.split(r"(?m)^diff --git ", diff))
    return "".join(swap(section) for section in sections if section)


def _unquote(name: str) -> str:
    if not name.startswith('"'):
        return name
    return codecs.decode(name[1:-1], "unicode_escape").encode("latin-1").decode(errors="replace")
