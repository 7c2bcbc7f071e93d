"""A backend only starts, attaches to, lists and stops boxes. All else is written above it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol, Self, TypeVar

from sandboxes.spec import Spec

T = TypeVar("T")

DEFAULT_IMAGE = "python:3.12"
DEFAULT_HELPER_IMAGE = "python:3.12-slim"
CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID"]
DEPLOYMENT, OWNER, DEADLINE = (f"sandboxes.{name}" for name in ("deployment", "owner", "deadline"))
READ_AHEAD = 1 << 18

# The loop is on one line and outside any function, so that a command's errors read as they do
# under `bash -c`. The outer shell is what a runtime kills when it sees the stream drop.
_LOOP = 'while IFS= read -r _line; do eval "$_line"; done'
_CHOOSE = "command -v bash >/dev/null && _shell=bash || _shell=sh"
SHELL = ["sh", "-c", f"{_CHOOSE}; $_shell -c '{_LOOP}' 2>/dev/null; exit"]
"""Runs each line of its input."""

RELAY = ["-ISc", "import sys; exec(eval(sys.stdin.buffer.raw.readline()))"]
"""Arguments that make Python run the quoted program on the first line of its input."""


def shell_file(name: str) -> str:
    """A script of this package, without the comments that would clutter a list of processes."""
    lines = Path(__file__).with_name(name).read_text().splitlines()
    return "\n".join(line for line in lines if not line.lstrip().startswith("#"))


@dataclass(frozen=True, slots=True)
class Stream:
    """The standard input and output of one process."""

    reader: asyncio.StreamReader
    write: Callable[[bytes], None]
    close: Callable[[], None]
    """Both may be called after the stream has ended."""

    @classmethod
    def over(
        cls,
        reader: asyncio.StreamReader,
        transport: asyncio.WriteTransport,
        *others: asyncio.BaseTransport | IO[bytes],
    ) -> Self:
        def write(data: bytes) -> None:
            if not transport.is_closing():
                transport.write(data)

        def close() -> None:
            if not transport.is_closing():
                transport.abort()
            for other in others:
                other.close()

        return cls(reader, write, close)


@dataclass(frozen=True, slots=True)
class Box:
    name: str
    owner: str
    deadline: float  # Unix time

    @classmethod
    def labelled(cls, name: str, labels: Mapping[str, str]) -> Self:
        return cls(name, labels.get(OWNER, ""), float(labels.get(DEADLINE, 0)))


@dataclass(frozen=True, slots=True)
class Tenant:
    """Whose boxes a backend starts."""

    deployment: str
    owner: str
    lifetime: float

    def labels(self) -> dict[str, str]:
        deadline = f"{time.time() + self.lifetime:.0f}"
        return {DEPLOYMENT: self.deployment, OWNER: self.owner, DEADLINE: deadline}


class Backend(Protocol):
    name: str
    durable: bool
    """Whether its boxes outlive this process."""
    settle_seconds: float
    """How long it may take to notice that a box has ended."""

    @property
    def crowded(self) -> bool:
        """Whether boxes have lately had to wait for room."""

    async def start(self, box: str, spec: Spec) -> str:
        """Start a box under the given name, with only loopback. Returns its image's id."""

    async def attach(self, box: str) -> Stream:
        """Start a `SHELL` in the box. Raises as `check` does."""

    async def beside(self, box: str) -> Stream:
        """Start Python as `RELAY` says, on the box's network and with none of its files."""

    async def check(self, box: str) -> None:
        """Raise `SandboxWrecked` if the box ended by its own doing, `SandboxFault` if by other."""

    async def boxes(self) -> list[Box]:
        """List this deployment's boxes."""

    async def stop(self, box: str) -> None:
        """Remove a box, if it exists."""

    async def close(self) -> None:
        """Release this process's connections."""


async def to_the_end(work: Awaitable[T]) -> T:
    """Finish even if cancelled: a box that appeared after its removal would stay for ever."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise
