"""Many connections over one stream.

This file runs at both ends, so it needs only the standard library of Python 3.8. Each chunk is
acknowledged before its connection sends another, which bounds memory and lets no slow reader hold
up the other connections.
"""

from __future__ import annotations

import asyncio
import itertools
import os
import signal
import struct
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

FRAME = struct.Struct(">BQL")  # kind, connection, size
READY, REFUSED, OPEN, DATA, ACK, END, RESET, QUIT = range(8)
CHUNK = 1 << 18
MAX_CONNECTIONS = 256
BIND_TRIES = 30


class Link:
    """One connection's share of the stream."""

    def __init__(self, tunnel: Tunnel, number: int) -> None:
        self._tunnel, self._number = tunnel, number
        self.chunks: asyncio.Queue[bytes] = asyncio.Queue()  # an empty one is the end
        self.acknowledged = asyncio.Event()
        self.reset = asyncio.Event()
        tunnel.links[number] = self

    async def carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Copy both ways until both have ended, or either side has gone."""
        ways = [asyncio.ensure_future(way) for way in (self._send(reader), self._deliver(writer))]
        both: asyncio.Future[Any] = asyncio.gather(*ways)
        reset = asyncio.ensure_future(self.reset.wait())
        try:
            await asyncio.wait([both, reset], return_when=asyncio.FIRST_COMPLETED)
            if both.done() and both.exception():
                self._tunnel.send(RESET, self._number)
        finally:
            del self._tunnel.links[self._number]
            writer.close()
            for task in (*ways, reset):
                task.cancel()
            await asyncio.gather(both, return_exceptions=True)

    async def _send(self, reader: asyncio.StreamReader) -> None:
        while chunk := await reader.read(CHUNK):
            self.acknowledged.clear()
            self._tunnel.send(DATA, self._number, chunk)
            await self.acknowledged.wait()
        self._tunnel.send(END, self._number)

    async def _deliver(self, writer: asyncio.StreamWriter) -> None:
        while chunk := await self.chunks.get():
            writer.write(chunk)
            await writer.drain()
            self._tunnel.send(ACK, self._number)
        writer.write_eof()


class Tunnel:
    def __init__(self, reader: asyncio.StreamReader, write: Callable[[bytes], object]) -> None:
        self._reader, self._write = reader, write
        self.links: dict[int, Link] = {}

    def send(self, kind: int, number: int, payload: bytes = b"") -> None:
        self._write(FRAME.pack(kind, number, len(payload)) + payload)

    async def receive(self) -> tuple[int, int, bytes]:
        kind, number, size = FRAME.unpack(await self._reader.readexactly(FRAME.size))
        if size > CHUNK:
            raise EOFError("the stream does not carry a tunnel")
        return kind, number, await self._reader.readexactly(size)

    async def run(self, opened: Callable[[Link], object]) -> None:
        """Route frames until the stream ends or says to quit, then end every connection."""
        try:
            while True:
                kind, number, payload = await self.receive()
                if kind == QUIT:
                    return
                if kind == OPEN:
                    opened(Link(self, number))
                elif link := self.links.get(number):
                    if kind == ACK:
                        link.acknowledged.set()
                    elif kind == RESET:
                        link.reset.set()
                    else:
                        link.chunks.put_nowait(payload)
        except (EOFError, OSError):
            pass
        finally:
            for link in self.links.values():
                link.reset.set()


async def serve(port: int) -> None:
    """The box's end: listen on loopback, and tunnel over standard input and output."""
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(CHUNK)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
    output, _ = await loop.connect_write_pipe(asyncio.Protocol, sys.stdout)
    tunnel, numbers = Tunnel(reader, output.write), itertools.count()

    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(tunnel.links) >= MAX_CONNECTIONS:
            return writer.close()
        number = next(numbers)
        tunnel.send(OPEN, number)
        return await Link(tunnel, number).carry(reader, writer)

    _replace_predecessor(port)
    try:
        server = await _bind(accept, port)
    except OSError as error:
        return tunnel.send(REFUSED, 0, str(error).encode())
    tunnel.send(READY, 0)
    await tunnel.run(lambda link: None)
    return server.close()


def _replace_predecessor(port: int) -> None:
    """In a container, the relay of a worker that was cut off may still hold the port."""
    if folder := os.environ.get("RELAY_PIDS"):
        record = Path(folder, f"relay-{port}")
        with suppress(OSError, ValueError):
            os.kill(int(record.read_text()), signal.SIGKILL)
        record.write_text(str(os.getpid()))


async def _bind(accept: Callable[..., Awaitable[None]], port: int) -> asyncio.AbstractServer:
    for _ in range(BIND_TRIES):
        with suppress(OSError):
            return await asyncio.start_server(accept, "127.0.0.1", port, limit=CHUNK)
        await asyncio.sleep(0.1)
    return await asyncio.start_server(accept, "127.0.0.1", port, limit=CHUNK)
