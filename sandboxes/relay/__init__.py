"""The relay: a loopback port in a box that leads to a handler on the host, and nowhere else."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from sandboxes.backends import Backend, Stream
from sandboxes.errors import SandboxError, SandboxFault, SandboxRefused
from sandboxes.relay.tunnel import CHUNK, QUIT, READY, Link, Tunnel

log = logging.getLogger(__name__)

Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

PROGRAM = Path(__file__).with_name("tunnel.py").read_text()
START_SECONDS = 60
CLOSE_SECONDS = 2


@asynccontextmanager
async def listen(backend: Backend, box: str, port: int, handler: Handler) -> AsyncIterator[None]:
    if not 1024 <= port <= 65535:
        raise ValueError(f"a relayed port must be from 1024 to 65535, not {port}")
    relay = _Relay(backend, box, port, handler)
    await relay.start()
    serving = asyncio.create_task(relay.serve())
    try:
        yield
    finally:
        serving.cancel()
        await asyncio.wait([serving])
        await relay.stop()


async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    """One direction of a handler that forwards its connection. The end is passed on."""
    with suppress(OSError):
        while (data := await source.read(1 << 16)) and not sink.is_closing():
            sink.write(data)
            await sink.drain()
        if not sink.is_closing():
            sink.write_eof()


class _Relay:
    _stream: Stream
    _tunnel: Tunnel

    def __init__(self, backend: Backend, box: str, port: int, handler: Handler) -> None:
        self._backend, self._box, self._port, self._handler = backend, box, port, handler
        self._connections: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        self._stream = stream = await self._backend.beside(self._box)
        self._tunnel = Tunnel(stream.reader, stream.write)
        stream.write(f"{PROGRAM + f'asyncio.run(serve({self._port}))'!a}\n".encode())
        try:
            async with asyncio.timeout(START_SECONDS):
                kind, _, why = await self._tunnel.receive()
            if kind != READY:
                raise SandboxRefused(f"the relay cannot listen: {why.decode(errors='replace')}")
        except BaseException as error:
            stream.close()
            if isinstance(error, EOFError | OSError):
                raise SandboxFault("the relay did not start; its image needs python3") from error
            raise

    async def serve(self) -> None:
        """Serve until cancelled, on a new stream whenever one drops."""
        while True:
            await self._tunnel.run(self._accept)
            self._stream.close()
            try:
                await self.start()
            except SandboxError as error:
                log.warning("the relay of %s is down: %s", self._box, error)
                await asyncio.sleep(CLOSE_SECONDS)

    async def stop(self) -> None:
        """Return once the port is closed."""
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)
        try:
            self._tunnel.send(QUIT, 0)
            with suppress(TimeoutError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    await self._tunnel.run(lambda link: None)
        finally:
            self._stream.close()

    def _accept(self, link: Link) -> None:
        task = asyncio.create_task(self._connect(link))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

    async def _connect(self, link: Link) -> None:
        ours, theirs = [
            await asyncio.open_unix_connection(sock=end, limit=CHUNK) for end in socket.socketpair()
        ]
        await asyncio.gather(link.carry(*ours), self._handle(*theirs))

    async def _handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            await self._handler(reader, writer)
        except (ConnectionError, EOFError):
            pass
        except Exception:
            log.exception("the handler of port %d in %s failed", self._port, self._box)
        finally:
            writer.close()
