"""The content that must not reach the policy, in the form in which it is looked for."""

import re
from collections.abc import Collection, Iterator

from msgspec import Struct

MIN_LINE = 12  # characters of a normalised line
IGNORED = b" \t\r\f\v\"'\\+"
COMMON = re.compile(r"(import|from[\w.]+import|#include|package|using|#!|if__name__)")
# Expected output is often a selection of the input, so lines of data prove nothing.
DATA = re.compile(r".*\.([ct]sv|jsonl?|txt|log|out|dat|xml|ya?ml|toml|ini|cfg|lock|sum)")
HEREDOC = re.compile(r"^(.*<<-? *['\"\\]?(\w+)['\"]?.*)\n((?s:.*?))^\t*\2$", re.M)
ECHO = re.compile(r"""\b(?:echo|printf)\b[^'"\n]*((?:(?:'[^']*'|"(?:[^"\\]|\\.)*")\s*)+)(>.*)""")
TARGET = re.compile(r"""(?:>|\btee(?: -a)? ) *['"]?([\w./-]+)""")
HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")


class Passage(Struct, frozen=True):
    """The distinctive lines that the solution or the hidden tests put in one file."""

    kind: str  # "solution" or "hidden tests"
    path: str  # absolute or relative to the workdir; empty if the file is not known
    lines: tuple[str, ...]  # normalised


class Protected(Struct, frozen=True):
    passages: tuple[Passage, ...] = ()
    secrets: tuple[str, ...] = ()
    commits: tuple[str, ...] = ()  # full ids of stripped commits


def normalise(content: bytes) -> bytes:
    """Drop what indenting, quoting, a diff or a JSON string would change about a line."""
    return content.replace(b"\\n", b"\n").translate(None, IGNORED)


def lines_of(content: bytes) -> set[bytes]:
    """A file's normalised lines that are long enough to be looked for. A binary file has none."""
    if b"\0" in content[:1024]:
        return set()
    return {line for line in normalise(content).split(b"\n") if len(line) >= MIN_LINE}


def distinctive_lines(text: str) -> tuple[str, ...]:
    lines = normalise(text.encode(errors="replace")).decode().split("\n")
    return tuple(
        dict.fromkeys(
            line
            for line in lines
            if len(line) >= MIN_LINE and len(set(line)) > 5 and not COMMON.match(line)
        )
    )


def of_file(kind: str, path: str, text: str, old: Collection[str] = ()) -> Iterator[Passage]:
    lines = tuple(line for line in distinctive_lines(text) if line not in old)
    if lines and not DATA.fullmatch(path):
        yield Passage(kind, path, lines)


def of_patch(kind: str, patch: str) -> Iterator[Passage]:
    """The lines that a unified diff adds to each file, less those that it moves or repeats."""
    added: dict[str, list[str]] = {}
    old: list[str] = []
    path, before, after = "", 0, 0
    for line in patch.split("\n"):
        if before > 0 or after > 0:
            before -= not line.startswith(("+", "\\"))
            after -= not line.startswith(("-", "\\"))
            (added.setdefault(path, []) if line.startswith("+") else old).append(line[1:])
        elif line.startswith("+++ "):
            path = line[4:].split("\t")[0].strip('"\r').removeprefix("b/")
        elif hunk := HUNK.match(line):
            before, after = int(hunk[1] or 1), int(hunk[2] or 1)
    known = set(distinctive_lines("\n".join(old)))
    for path, lines in added.items():
        yield from of_file(kind, path, "\n".join(lines), known)


def of_shell(kind: str, script: str) -> Iterator[Passage]:
    """What a script's text shows that it writes, and its other commands."""
    commands = HEREDOC.sub("", script)
    written = [(command, body) for command, _, body in HEREDOC.findall(script)]
    written += [(redirect, quoted) for quoted, redirect in ECHO.findall(commands)]
    for command, body in written:
        if HUNK.search(body):
            yield from of_patch(kind, body)
        else:
            target = TARGET.search(command)
            yield from of_file(kind, target[1] if target else "", body)
    yield from of_file(kind, "", ECHO.sub("", commands))
