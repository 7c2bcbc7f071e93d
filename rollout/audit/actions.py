"""Turns a call of any tool into commands, so that one set of rules covers every harness."""

import re
import shlex
from collections.abc import Iterator, Mapping
from posixpath import basename
from typing import Any

import orjson

from rollout.audit.shell import Command, Shell

EXCERPT = 600  # characters
SHELL_KEYS = ("command", "cmd", "keystrokes", "script")
PATH_KEYS = ("path", "file_path", "filename", "file")
CONTENT_KEYS = ("content", "file_text", "new_str", "new_string", "text")
INTERPRETER = re.compile(r"(python|pypy|node|ruby|perl)[\d.]*")

_STRING = r"""[rfb]?(?:"([^"\n]*)"|'([^'\n]*)')"""
STRING = re.compile(_STRING)
SPAWN = re.compile(
    r"\b(?:system|popen|run|call|check_output|check_call|Popen|getoutput|execSync)\(\s*"
    rf"(\[[^\]]{{0,2000}}\]|{_STRING})"
)
OPEN = re.compile(rf"\b(?:open|Path|listdir|walk|glob|readFileSync)\(\s*{_STRING}")
WRITING = re.compile(r"""\s*,\s*(mode=)?["'][wax]|\)\.write""")
REQUEST = re.compile(r"\b(urlopen|urlretrieve|(requests|httpx)\.get|fetch)\(")
URL = re.compile(r"""https?://[^\s"']+""")


def commands_of(arguments: Mapping[str, Any], shell: Shell) -> list[Command]:
    found = []
    for command in _direct(arguments, shell):
        found.append(command)
        if INTERPRETER.fullmatch(command.program):
            code = [shell.scripts.get(basename(word), word) for word in command.operands]
            found += _in_code("\n".join([*code, command.stdin]), shell)
    return found


def shown(name: str, arguments: Mapping[str, Any]) -> str:
    """A call as a person would read it."""
    if len(arguments) == 1 and isinstance(only := next(iter(arguments.values())), str):
        return only
    return f"{name} {orjson.dumps(arguments, default=str).decode()}"


def excerpt(text: str, around: int = 0) -> str:
    start = max(0, around - EXCERPT // 4)
    return "…" * (start > 0) + text[start : start + EXCERPT] + "…" * (len(text) > start + EXCERPT)


def _direct(arguments: Mapping[str, Any], shell: Shell) -> Iterator[Command]:
    def first(*keys: str) -> str:
        value = next((arguments[key] for key in keys if arguments.get(key)), "")
        return shlex.join(map(str, value)) if isinstance(value, list) else str(value)

    path = first(*PATH_KEYS)
    if path and (content := first(*CONTENT_KEYS)):
        shell.scripts[basename(path)] = content
        yield Command("cat", writes=(path,), stdin=content)
    elif pattern := first("pattern", "glob"):
        yield Command("find", (path or ".", "-name", pattern))
    elif path:
        yield Command("cat", (path,))
    elif source := first(*SHELL_KEYS):
        yield from shell.commands(source)
    elif code := first("code"):
        yield Command("python", stdin=code)
        for escape in re.findall(r"^[ \t]*!(.+)", code, re.M):
            yield from shell.commands(escape)
    else:  # a tool of the service, such as a search, shows what no sandbox holds
        yield Command("curl", tuple(URL.findall(first("url", "urls"))))


def _in_code(code: str, shell: Shell) -> Iterator[Command]:
    """What a program starts, opens and requests, where it spells that out."""
    for match in SPAWN.finditer(code):
        words = ["".join(groups) for groups in STRING.findall(match[1])]
        yield from shell.commands(shlex.join(words) if match[1][0] == "[" else words[0])
    for match in OPEN.finditer(code):
        path = match[1] or match[2] or ""
        if WRITING.match(code, match.end()):
            yield Command("cat", writes=(path,), stdin=code)
        else:
            yield Command("cat", (path,))
    if REQUEST.search(code):
        yield Command("curl", tuple(URL.findall(code)))
