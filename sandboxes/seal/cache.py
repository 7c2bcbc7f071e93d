"""Keeps what sealing has worked out: in memory, and on disk if it was slow to get."""

import asyncio
import hashlib
import logging
import os
import secrets
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from msgspec import DecodeError, msgpack

T = TypeVar("T")

log = logging.getLogger(__name__)

FORMAT = 1  # raise it when a rule of sealing changes, so that no old result is trusted
MEMORY_BYTES = 512 << 20
DISK_BYTES = 10 << 30
ENTRY_BYTES = 4096  # what an entry is taken to cost beside its content
SLOW_SECONDS = 0.5


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr((FORMAT, parts)).encode()).hexdigest()


class Cache:
    """Both levels drop the entries that were used least recently. Processes may share a folder."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder and folder.expanduser()
        self._memory: OrderedDict[str, tuple[Any, int]] = OrderedDict()
        self._size = 0
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def lock(self, key: str) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())

    async def once(self, key: str, kind: type[T], build: Callable[[], Awaitable[T]]) -> T:
        """The value under a key, which the first to ask builds while the others wait."""
        async with self.lock(key):
            if (value := await self.get(key, kind)) is None:
                began = time.monotonic()
                value = await build()
                await self.put(key, value, durable=time.monotonic() - began > SLOW_SECONDS)
            return value

    async def get(self, key: str, kind: type[T]) -> T | None:
        value: T
        if key in self._memory:
            self._memory.move_to_end(key)
            value, _ = self._memory[key]
            return value
        if not self._folder or not (path := self._folder / key).exists():
            return None
        try:
            os.utime(path)
            encoded = await asyncio.to_thread(path.read_bytes)
            value = msgpack.decode(encoded, type=kind)
        except (OSError, DecodeError):
            return None
        self._remember(key, value, len(encoded))
        return value

    async def put(self, key: str, value: object, *, durable: bool = True) -> None:
        encoded = msgpack.encode(value)
        self._remember(key, value, len(encoded))
        if durable and self._folder:
            try:
                await asyncio.to_thread(_write, self._folder / key, encoded)
            except OSError as error:
                log.warning("cannot write to the seal cache: %s", error)

    def _remember(self, key: str, value: object, size: int) -> None:
        self._size += size + ENTRY_BYTES - self._memory.pop(key, (None, 0))[1]
        self._memory[key] = value, size + ENTRY_BYTES
        while self._size > MEMORY_BYTES:
            self._size -= self._memory.popitem(last=False)[1][1]


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    partial = path.with_suffix(f".{secrets.token_hex(4)}")
    partial.write_bytes(content)
    partial.replace(path)
    with suppress(FileNotFoundError):  # another process is making room too
        files, size = [(each.stat(), each) for each in path.parent.iterdir()], 0
        for status, file in sorted(files, key=lambda each: -each[0].st_mtime):
            if (size := size + status.st_size) > DISK_BYTES:
                file.unlink()
