"""Copies folders into and out of a box, in bounded memory. What comes out is not trusted."""

import asyncio
import itertools
import os
import secrets
import tarfile
import tempfile
from pathlib import Path, PurePosixPath
from shutil import copyfileobj
from typing import IO

from sandboxes.sandbox import Sandbox
from sandboxes.shell import STATE

PART = 8 << 20
MAX_BYTES = 1 << 30
MAX_FILES = 200_000


async def upload(sandbox: Sandbox, source: Path, target: str = ".") -> None:
    """Copy the content of a host folder into a folder of the box. Links stay links."""
    parts = f"{STATE}/{secrets.token_hex(8)}"
    with tempfile.TemporaryFile() as archive:
        await asyncio.to_thread(_pack, source, archive)
        for number in itertools.count():
            if not (part := await asyncio.to_thread(archive.read, PART)):
                break
            store = 'mkdir -p "$1" && cat >"$1/$2"'
            await sandbox.change(store, parts, f"{number:08}", stdin=part)
    extract = 'mkdir -p "$2" && cat "$1"/* | tar -xof - -C "$2"'
    try:
        await sandbox.change(extract, parts, sandbox.resolve(target))
    finally:
        await sandbox.script('rm -rf "$1"', parts)


async def download(sandbox: Sandbox, source: str, target: Path, *, limit: int = MAX_BYTES) -> None:
    """Copy the content of a folder of the box into a new folder of the host.

    Special files, and links that lead anywhere but into the copy, are left out. Raises `OSError`
    if there is no such folder, or it holds more than `limit` bytes.
    """
    pack = 'cd "$1" && tar -cf - . 2>/dev/null | head -c "$2"'
    with tempfile.TemporaryFile() as archive:
        where, most = sandbox.resolve(source), limit + 1
        if await sandbox.pipe(pack, where, str(most), output=archive, limit=most):
            raise FileNotFoundError(f"there is no folder {source}")
        if archive.tell() > limit:
            raise OSError(f"{source} holds more than {limit:,} bytes")
        archive.seek(0)
        await asyncio.to_thread(unpack_safely, archive, target, limit)


def unpack_safely(archive: IO[bytes], target: Path, limit: int) -> None:
    """Links are made last, so nothing is ever written through one."""
    target.mkdir(parents=True)
    target, links = target.resolve(), []
    try:
        with tarfile.open(fileobj=archive, mode="r:") as tar:
            for count, member in enumerate(tar):
                if member.size < 0 or (limit := limit - member.size) < 0 or count > MAX_FILES:
                    raise OSError("the folder is too large")
                path = _within(target, member.name)
                if member.isdir():
                    path.mkdir(parents=True, exist_ok=True)
                    continue
                path.parent.mkdir(parents=True, exist_ok=True)
                if member.issym():
                    links.append((path, member.linkname))
                elif member.islnk():
                    path.hardlink_to(_within(target, member.linkname))
                elif member.isfile() and (content := tar.extractfile(member)):
                    with path.open("xb") as file:
                        copyfileobj(content, file)
                    path.chmod(0o755 if member.mode & 0o100 else 0o644)
        for path, destination in links:
            if not os.path.lexists(path):
                path.symlink_to(destination)
    except (tarfile.TarError, ValueError) as error:
        raise OSError(f"the folder cannot be read: {error}") from error
    finally:
        for path in [path for path, _ in links if path.is_symlink() and _escapes(path, target)]:
            path.unlink(missing_ok=True)


def _within(folder: Path, name: str) -> Path:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise OSError(f"the path {name!r} leaves the folder")
    return folder / path


def _escapes(link: Path, folder: Path) -> bool:
    try:
        return not link.resolve(strict=True).is_relative_to(folder)
    except (OSError, RuntimeError):
        return True


def _pack(source: Path, archive: IO[bytes]) -> None:
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for entry in source.iterdir():
            tar.add(entry, entry.name)
    archive.seek(0)
