"""A backend only starts, attaches to, lists and stops boxes. All else is written above it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from sandboxes.spec import Spec


@dataclass(frozen=True, slots=True)
class Stream:
    """The standard input and output of one `sh` inside a box."""

    reader: asyncio.StreamReader
    write: Callable[[bytes], None]
    close: Callable[[], None]


class Backend(Protocol):
    name: str

    async def start(self, box: str, spec: Spec) -> None:
        """Start a box under the given name, with only loopback."""

    async def attach(self, box: str) -> Stream:
        """Open a new shell. Raises `SandboxFault` if the box is gone."""

    async def boxes(self) -> list[str]:
        """Name this deployment's boxes."""

    async def stop(self, box: str) -> None:
        """Remove a box, if it exists."""
