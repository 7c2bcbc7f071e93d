"""Which files of an image have which lines. An image is read once, for all of its tasks."""

import asyncio
import os
import re
import zlib
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from sandboxes import tree
from sandboxes.sandbox import Sandbox
from sandboxes.seal.archives import MAX_BYTES, expand
from sandboxes.seal.protected import lines_of

# Files that have no source text, and are not worth moving out of the box to find that out.
BINARY = re.compile(
    r"\.(so[.\d]*|[ao]|rlib|pyc|class|mo|png|jpe?g|gif|ico|woff2?|ttf|pack|idx)$|/objects/\w\w/\w+$"
)


class Index(Struct, frozen=True, dict=True):
    files: tuple[tuple[bytes, int, int], ...] = ()  # the path, size and mtime of each
    postings: bytes = b""  # sorted, 64 bits each: a line's CRC, then its file's number
    unread: tuple[str, ...] = ()

    @cached_property
    def _known(self) -> frozenset[tuple[bytes, int, int]]:
        return frozenset(self.files)

    def has(self, file: tree.Entry) -> bool:
        return (os.fsencode(file.path), file.size, file.mtime) in self._known

    def holding(self, lines: Iterable[bytes], least: int) -> list[tree.Entry]:
        """The files that may have at least that many of the lines."""
        postings, hashes = np.frombuffer(self.postings, "<u8"), _hashes(lines)
        starts, ends = postings.searchsorted(hashes), postings.searchsorted(hashes | 0xFFFFFFFF)
        hits = [postings[start:end] & 0xFFFFFFFF for start, end in zip(starts, ends, strict=True)]
        numbers, counts = np.unique(np.concatenate(hits), return_counts=True)
        found = (self.files[number] for number in numbers[counts >= least].tolist())
        return [tree.Entry("-", size, mtime, b"", os.fsdecode(path)) for path, size, mtime in found]


async def list_all(sandbox: Sandbox) -> list[tree.Entry]:
    """Every file with content, but for those in the operator's volumes."""
    pruning = tree.pruning(sandbox, paths=sandbox.spec.volumes.values())
    return await tree.entries(sandbox, "/", *pruning, "-type", "f", "-size", "+0")


def may_have_text(file: tree.Entry) -> bool:
    return not BINARY.search(file.path)


async def build_index(sandbox: Sandbox) -> Index:
    files = await list_all(sandbox)
    numbers = {file.path: number for number, file in enumerate(files)}
    unread = [file.path for file in files if file.size > MAX_BYTES]
    parts = [np.empty(0, np.uint64)]

    def add(batch: dict[str, bytes]) -> None:
        for path, content in batch.items():
            lines = set().union(*(lines_of(each) for _, each in expand(path, content, unread)))
            parts.append(_hashes(lines) | np.uint64(numbers[path]))

    wanted = (file for file in files if file.size <= MAX_BYTES and may_have_text(file))
    async for batch in tree.read_batches(sandbox, wanted):
        await asyncio.to_thread(add, batch)
    postings = await asyncio.to_thread(np.sort, np.concatenate(parts))
    stamps = tuple((os.fsencode(file.path), file.size, file.mtime) for file in files)
    return Index(stamps, postings.astype("<u8").tobytes(), tuple(map(printable, unread)))


def printable(path: str) -> str:
    return path.encode(errors="replace").decode()


def _hashes(lines: Iterable[bytes]) -> NDArray[np.uint64]:
    return np.fromiter(map(zlib.crc32, lines), np.uint64) << np.uint64(32)
