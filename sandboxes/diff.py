"""A delta as a unified diff, in the form that `git apply` takes."""

import asyncio
import difflib
import io
import os
import stat
import tarfile
from collections.abc import Iterator
from posixpath import relpath
from typing import NamedTuple

from sandboxes import tree
from sandboxes.delta import Delta, take_files
from sandboxes.pool import Pool
from sandboxes.spec import Spec

MAX_TEXT = 1 << 20  # a larger file is reported as a binary one is


class File(NamedTuple):
    mode: int
    content: bytes  # or a link's target


async def diff(delta: Delta, spec: Spec, pool: Pool) -> bytes:
    """A delta holds no old content, so this reads that from a new sandbox."""
    if delta == Delta():
        return b""
    async with pool.open(spec, sealed=False) as sandbox:
        old = await take_files(sandbox, [*delta.paths, *delta.deleted])
    return await asyncio.to_thread(unified, _files(old), _files(delta), spec.workdir)


def unified(old: dict[str, File], new: dict[str, File], workdir: str) -> bytes:
    """Paths are relative to the workdir."""
    return b"".join(
        line
        for path in sorted(old.keys() | new.keys())
        for line in _of_file(os.fsencode(relpath(path, workdir)), old.get(path), new.get(path))
    )


def _files(delta: Delta) -> dict[str, File]:
    members = list(tree.members(delta.tar))
    links = tuple(f"{each.name}/" for each, _ in members if each.issym())
    own = ((each, content) for each, content in members if not each.name.startswith(links))
    return {each.name: _file(each, content) for each, content in own if not each.isdir()}


def _file(member: tarfile.TarInfo, content: bytes) -> File:
    if member.issym():
        return File(stat.S_IFLNK, os.fsencode(member.linkname))
    return File(stat.S_IFREG | (0o755 if member.mode & stat.S_IXUSR else 0o644), content)


def _of_file(path: bytes, old: File | None, new: File | None) -> Iterator[bytes]:
    if old == new:
        return
    if old and new and stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode):
        yield from (*_of_file(path, old, None), *_of_file(path, None, new))
        return
    a, b = _quoted(b"a/" + path), _quoted(b"b/" + path)
    yield b"diff --git %s %s\n" % (a, b)
    if old and new and old.mode != new.mode:
        yield b"old mode %o\nnew mode %o\n" % (old.mode, new.mode)
    elif old and not new:
        yield b"deleted file mode %o\n" % old.mode
    elif new and not old:
        yield b"new file mode %o\n" % new.mode
    a, b = a if old else b"/dev/null", b if new else b"/dev/null"
    contents = [each.content if each else b"" for each in (old, new)]
    if any(b"\0" in each or len(each) > MAX_TEXT for each in contents):
        yield b"Binary files %s and %s differ\n" % (a, b) * (contents[0] != contents[1])
        return
    before, after = (io.BytesIO(each).readlines() for each in contents)
    for line in difflib.diff_bytes(difflib.unified_diff, before, after, a, b):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _quoted(path: bytes) -> bytes:
    escaped = b"".join(
        bytes([byte]) if 32 <= byte < 127 and byte not in b'"\\' else b"\\%03o" % byte
        for byte in path
    )
    return path if escaped == path and b" " not in path else b'"%s"' % escaped
