"""The host's end of a resident shell. Nothing that a box sends is trusted."""

import asyncio
import secrets
import shlex
from collections.abc import Sequence
from pathlib import Path

from sandboxes.backends import Stream

RESIDENT = Path(__file__).with_name("resident.sh").read_bytes()


class BrokenStream(Exception):
    """The stream ended, stalled, or carried something that is not a reply."""


class Shell:
    """One stream, which carries one call at a time."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        stream.write(RESIDENT)

    async def call(
        self, words: Sequence[str], stdin: bytes, *, timeout: float, limit: int
    ) -> tuple[int, bytes]:
        """Call a function of resident.sh, and return its status and up to `limit` bytes."""
        nonce = secrets.token_hex(8)
        try:
            async with asyncio.timeout(timeout):
                self._stream.write(f"call {nonce} {len(stdin)} {shlex.join(words)}\n".encode())
                if stdin:
                    await self._reply(nonce, 0)
                    self._stream.write(stdin)
                return await self._reply(nonce, limit)
        except (OSError, EOFError, ValueError) as error:
            raise BrokenStream(str(error) or type(error).__name__) from error

    async def _reply(self, nonce: str, limit: int) -> tuple[int, bytes]:
        echoed, status, size = (await self._stream.reader.readline()).split()
        if echoed != nonce.encode() or not 0 <= int(size) <= limit:
            raise ValueError(f"the reply is not ours, or is over {limit} bytes")
        return int(status), await self._stream.reader.readexactly(int(size))

    def close(self) -> None:
        self._stream.close()
