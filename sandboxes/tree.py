"""Lists and moves many of a box's files at once. Paths are absolute, and may be any bytes."""

import io
import os
import re
import secrets
import tarfile
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sandboxes.backends.local import SYSTEM
from sandboxes.errors import SandboxWrecked
from sandboxes.sandbox import Sandbox
from sandboxes.shell import STATE

LIST = Path(__file__).with_name("list.sh").read_text()
# GNU's tar would read a backslash in a name as an escape; busybox's refuses the option.
PACK = "TAR_OPTIONS=--no-unquote xargs -0 tar -cf - --no-recursion 2>/dev/null"
END = b"//\n"
RECORD = re.compile(rb"(\S{10})\|(\d{1,19})\|(-?\d{1,19})\|([^|]*) \d+\|(/[^\0]*)")
NOT_FILES = ("/proc", "/sys", "/dev", STATE, "/run/streams")
BATCH_MB = 32


class Entry(NamedTuple):
    kind: str  # as `ls -l` has it: "-", "d", "l"...
    size: int
    mtime: int
    ctime: bytes  # exact, in the box's own notation
    path: str


def pruning(sandbox: Sandbox, *names: str, paths: Iterable[str] = ()) -> list[str]:
    """The start of a `find` expression that skips these names, and what is not the box's own."""
    paths = [*paths, *NOT_FILES, *(SYSTEM if sandbox.backend.name == "local" else ())]
    tests = [("-path", path) for path in paths] + [("-name", name) for name in names]
    return ["(", *[word for test in tests for word in ("-o", *test)][1:], ")", "-prune", "-o"]


async def records(sandbox: Sandbox, *find: str) -> bytes:
    """A record for each file that `find` selects. Any change to a file changes its record."""
    return (await sandbox.script(LIST, *find))[1]


def split(listing: bytes) -> list[bytes]:
    return listing.split(END)[:-1]


def parse(record: bytes) -> Entry:
    if not (match := RECORD.fullmatch(record)):
        raise SandboxWrecked(f"the sandbox's files cannot be listed: {record[:200]!r}")
    mode, size, mtime, ctime, path = match.groups()
    return Entry(chr(mode[0]), int(size), int(mtime), ctime, os.fsdecode(path))


async def entries(sandbox: Sandbox, *find: str) -> list[Entry]:
    return [parse(record) for record in split(await records(sandbox, *find))]


def _joined(paths: Iterable[str]) -> bytes:
    """Paths as `xargs -0` takes them."""
    return b"\0".join(map(os.fsencode, paths))


async def pack(sandbox: Sandbox, paths: Sequence[str]) -> bytes:
    """Tar archives, end to end, of those of the paths that can be read."""
    return (await sandbox.script(PACK, stdin=_joined(paths)))[1] if paths else b""


def members(archives: bytes) -> Iterator[tuple[tarfile.TarInfo, bytes]]:
    """Each member, named by its absolute path, with its content. Hard links become files."""
    if not archives:
        return
    contents: dict[str, bytes] = {}
    try:
        with tarfile.open(fileobj=io.BytesIO(archives), mode="r:", ignore_zeros=True) as tar:
            for member in tar:
                if member.sparse is not None:
                    raise tarfile.ReadError(f"{member.name} is sparse")
                content = archives[member.offset_data : member.offset_data + member.size]
                if member.islnk():
                    content = contents.get(member.linkname, b"")
                    member.type, member.linkname = tarfile.REGTYPE, ""
                contents[member.name] = content = content if member.isfile() else b""
                member.name, member.size = f"/{member.name}", len(content)
                yield member, content
    except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
        raise SandboxWrecked(f"the sandbox's files cannot be read: {error}") from error


async def read_files(sandbox: Sandbox, paths: Sequence[str]) -> dict[str, bytes]:
    found = members(await pack(sandbox, paths))
    return {member.name: content for member, content in found if member.isfile()}


async def read_batches(sandbox: Sandbox, files: Iterable[Entry]) -> AsyncIterator[dict[str, bytes]]:
    """The files' contents by path, in batches that fit in memory and in the box."""
    batch: list[str] = []
    size = 0
    for file in files:
        if file.size > BATCH_MB << 20:
            yield {file.path: await _read_large(sandbox, file)}
            continue
        batch.append(file.path)
        if (size := size + file.size + 8192) > BATCH_MB << 20:  # many small files cost too
            yield await read_files(sandbox, batch)
            batch, size = [], 0
    yield await read_files(sandbox, batch)


async def _read_large(sandbox: Sandbox, file: Entry) -> bytes:
    read = f'dd if="$1" bs=1048576 skip="$2" count={BATCH_MB} 2>/dev/null'
    offsets = range(0, (file.size >> 20) + 1, BATCH_MB)
    return b"".join([(await sandbox.script(read, file.path, str(at)))[1] for at in offsets])


async def extract(sandbox: Sandbox, tar: bytes) -> None:
    """Extract an archive of any size over the root folder, with its members' exact modes."""
    staged, step = f"/tmp/{secrets.token_hex(8)}.tar", BATCH_MB << 20
    if len(tar) > step:
        for at in range(0, len(tar), step):
            write = 'dd of="$1" bs=1048576 seek="$2"'
            await sandbox.change(write, staged, str(at >> 20), stdin=tar[at : at + step])
        await sandbox.change('umask 0; tar -xof "$1" -C / && rm "$1"', staged)
    elif tar:
        await sandbox.change("umask 0; tar -xof - -C /", stdin=tar)


async def remove(sandbox: Sandbox, paths: Sequence[str]) -> None:
    if paths:
        await sandbox.change("xargs -0 rm -rf", stdin=_joined(paths))


async def touch(sandbox: Sandbox, paths: Sequence[str]) -> None:
    if paths:
        await sandbox.change("xargs -0 touch -c", stdin=_joined(paths))
