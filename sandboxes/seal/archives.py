"""Opens archives, whatever their names, and the archives in them."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

import zstandard

MAX_DEPTH = 4  # a compressed tar in a zip, as conda's packages are, takes three
MAX_BYTES = 512 << 20  # of one file or member
INSIDE = "!"  # between an archive's path and a member's
STREAMS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": zstandard.open,
}


def expand(
    path: str, content: bytes, unread: list[str], depth: int = 0
) -> Iterator[tuple[str, bytes]]:
    """The file itself or, if it is an archive, each file in it. Adds failures to `unread`."""
    if (members := _members(path, content)) is None:
        yield path, content
    elif depth == MAX_DEPTH:
        unread.append(path)
    else:
        try:
            for name, inner in members:
                if len(inner) > MAX_BYTES:
                    unread.append(name)
                yield from expand(name, inner, unread, depth + 1)
        except Exception:  # each format has its own errors, and test suites ship broken archives
            unread.append(path)


def _members(path: str, content: bytes) -> Iterator[tuple[str, bytes]] | None:
    if content.startswith(b"PK\x03\x04"):
        return _zip(path, content)
    if content[257:262] == b"ustar":
        return _tar(path, content)
    for magic, decompress in STREAMS.items():
        if content.startswith(magic):
            return ((path, decompress(io.BytesIO(each)).read(MAX_BYTES + 1)) for each in [content])
    return None


def _zip(path: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                yield f"{path}{INSIDE}{member.filename}", file.read(MAX_BYTES + 1)


def _tar(path: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                yield f"{path}{INSIDE}{member.name}", file.read(MAX_BYTES + 1)
