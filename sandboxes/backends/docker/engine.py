"""Requests to a Docker engine, and streams to processes in its containers."""

import asyncio
import socket
import ssl
import struct
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar

import docker
from docker.errors import DockerException

from sandboxes.backends import READ_AHEAD, Stream
from sandboxes.errors import SandboxFault, SandboxRefused

T = TypeVar("T")

THREADS = 16
PATIENCE_SECONDS = 600  # a busy engine takes minutes to commit or unpack a large image
FRAME = struct.Struct(">BxxxL")  # how the engine interleaves stdout and stderr
STDOUT = 1


class Engine:
    def __init__(self, pulls: int) -> None:
        self._size = THREADS + pulls
        self._threads = ThreadPoolExecutor(self._size, "docker")

    @cached_property
    def api(self) -> Any:
        """The blocking client, for use inside `call`."""
        client = docker.from_env(version="auto", max_pool_size=self._size, timeout=PATIENCE_SECONDS)
        client.api.trust_env = False  # looking for proxies costs more than a request
        return client.api

    async def call(self, request: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, request)
        except (DockerException, OSError) as error:
            raise SandboxFault(f"Docker failed: {reason(error)}") from error

    async def execute(self, container: str, command: Sequence[str]) -> Stream:
        def start() -> Any:
            process = self.api.exec_create(container, list(command), stdin=True, stderr=False)
            return self.api.exec_start(process, socket=True)

        return await self._stream(start)

    async def attach(self, container: str) -> Stream:
        """To the container's own input and output. Anything on its stderr ends the stream."""
        wanted = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
        return await self._stream(lambda: self.api.attach_socket(container, wanted))

    async def _stream(self, hijack: Callable[[], Any]) -> Stream:
        """The process must print nothing until it is written to, or the client would swallow it."""
        connection = await self.call(lambda: _socket_of(hijack()))
        reader = asyncio.StreamReader(READ_AHEAD)
        transport, _ = await asyncio.get_running_loop().create_connection(
            lambda: _Stdout(reader), sock=connection
        )
        return Stream.over(reader, transport)

    def close(self) -> None:
        if "api" in vars(self):
            self.api.close()


def reason(error: Exception) -> str:
    return str(getattr(error, "explanation", None) or error)


def _socket_of(hijacked: Any) -> socket.socket:
    try:
        if isinstance(hijacked, ssl.SSLSocket) or not hasattr(hijacked, "_sock"):
            raise SandboxRefused("DOCKER_HOST must be a Unix socket: forward one with ssh -L")
        connection: socket.socket = hijacked._sock.dup()
        return connection
    finally:
        hijacked._response.close()


class _Stdout(asyncio.Protocol):
    """Feeds a reader with the payloads of the engine's frames."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self._buffer = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport
        self._reader.set_transport(transport)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        while len(self._buffer) >= FRAME.size:
            channel, size = FRAME.unpack_from(self._buffer)
            if channel != STDOUT:
                self._transport.close()
                break
            if len(self._buffer) < (end := FRAME.size + size):
                break
            self._reader.feed_data(self._buffer[FRAME.size : end])
            del self._buffer[:end]

    def connection_lost(self, exc: Exception | None) -> None:
        self._reader.feed_eof()
