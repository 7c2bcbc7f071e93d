"""The `editor` tool. It changes only the bytes that it is asked to."""

import re
from posixpath import dirname
from shlex import quote
from typing import Annotated, Literal

from pydantic import Field

from rollout.tools.bash import observe, plain
from rollout.tools.tool import Call, Observation, ToolError, tool
from sandboxes.sandbox import short_name
from sandboxes.shell import STATE

MAX_FILE = 16 << 20
CONTEXT = 3  # lines shown on each side of a change
LINE = re.compile(rb"[^\n]*\n|[^\n]+")


@tool
async def editor(
    call: Call,
    action: Literal["view", "create", "replace", "insert"],
    path: Annotated[str, Field(description="Absolute, or relative to the task's folder.")],
    text: Annotated[str, Field(description="The new text: create, replace, insert.")] = "",
    old: Annotated[str, Field(description="For replace: text that occurs exactly once.")] = "",
    line: Annotated[
        int, Field(ge=0, description="The first line to view, or the line to insert after.")
    ] = 0,
    count: Annotated[int, Field(ge=1, description="How many lines to view.")] = 400,
) -> Observation:
    """View a file with line numbers, create one, replace text in it, or insert lines."""
    path, content = call.sandbox.resolve(plain(path)), None
    try:
        before = b"" if action == "create" else await call.sandbox.read(path, limit=MAX_FILE)
        if action == "view":
            report = view(before, max(line, 1), count, call.options.max_output)
        elif action == "create":
            content, report = _encode(text), f"Wrote {path}."
        else:
            new = _in_style_of(before, text)
            if action == "replace":
                content, line = replace(before, _encode(old), new)
            else:
                content = insert(before, line, new)
            first = max(line + 1 - CONTEXT, 1)
            shown = line + 2 - first + new.rstrip(b"\n").count(b"\n") + CONTEXT
            report = f"Edited {path}:\n" + view(content, first, shown, call.options.max_output)
        command = f"printf %s {quote(report)}"
    except (OSError, ToolError) as error:
        command = f"printf %s {quote(f'Error: {error}')}; (exit 1)"
    if content is not None:
        staged = f"{STATE}/{short_name(call.id)}.new"
        try:
            await call.sandbox.write({staged: content})
        except OSError as error:
            raise ToolError(str(error)) from None
        # Writing through the old file keeps its mode and its links.
        save = f"mkdir -p {quote(dirname(path))} && cat {staged} >{quote(path)} && rm {staged}"
        command = f"{save} && {command}"
    # Even a report is a command with the call's id, so that a resumed call gets the first answer
    # and edits nothing twice.
    bound = call.options.max_output + 4096
    return observe(await call.sandbox.run(command, id=call.id, session="editor", max_output=bound))


def view(content: bytes, first: int, count: int, budget: int) -> str:
    """Numbered lines, and where the file goes on if they are not all of it."""
    if b"\0" in content:
        raise ToolError("this is a binary file")
    lines = LINE.findall(content)
    shown: list[bytes] = []
    if not lines:
        return "[the file is empty]"
    if first > len(lines):
        raise ToolError(f"the file has {len(lines)} lines")
    for number, line in enumerate(lines[first - 1 : first - 1 + count], first):
        row = b"%6d\t%s\n" % (number, line.rstrip(b"\r\n"))
        if len(row) > budget:
            shown += [] if shown else [row[:budget] + b"[...]\n"]
            break
        shown.append(row)
        budget -= len(row)
    last = first + len(shown) - 1
    rest = f"[lines {first} to {last} of {len(lines)}]" if len(shown) < len(lines) else ""
    return b"".join(shown).decode(errors="replace") + rest


def replace(content: bytes, old: bytes, new: bytes) -> tuple[bytes, int]:
    """The new content, and how many lines come before the change."""
    if not old:
        raise ToolError("'old' must give the text to replace")
    if old not in content:
        old = _in_style_of(content, old.decode())
    if (at := content.find(old)) < 0:
        raise ToolError("'old' does not occur in the file; it must match exactly, with its spaces")
    above = content.count(b"\n", 0, at)
    if (again := content.find(old, at + 1)) >= 0:
        other = content.count(b"\n", 0, again) + 1
        raise ToolError(f"'old' occurs at lines {above + 1} and {other}; give more of its context")
    return content[:at] + new + content[at + len(old) :], above


def insert(content: bytes, after: int, new: bytes) -> bytes:
    lines, ending = LINE.findall(content), _in_style_of(content, "\n")
    if after > len(lines):
        raise ToolError(f"the file has {len(lines)} lines")
    head, new = (
        part if not part or part.endswith(b"\n") else part + ending
        for part in (b"".join(lines[:after]), new)
    )
    return head + new + b"".join(lines[after:])


def _in_style_of(content: bytes, text: str) -> bytes:
    """The text, with CRLF line ends if most of the file has them."""
    if 2 * content.count(b"\r\n") > content.count(b"\n"):
        text = re.sub(r"\r?\n", "\r\n", text)
    return _encode(text)


def _encode(text: str) -> bytes:
    return text.encode(errors="replace")
