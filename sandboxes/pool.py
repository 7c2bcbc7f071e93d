"""Hands out sandboxes, each used once, and removes them off the critical path."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Self

from sandboxes.backends.auto import BackendName, Backends
from sandboxes.errors import SandboxFault
from sandboxes.provision import provision
from sandboxes.sandbox import Sandbox
from sandboxes.spec import Spec

log = logging.getLogger(__name__)


class Pool:
    def __init__(self, backend: BackendName = "auto", *, deployment: str = "default") -> None:
        self._backends = Backends(backend, deployment)
        self._removals: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*self._removals)

    @asynccontextmanager
    async def open(self, spec: Spec, *, sealed: bool = True) -> AsyncIterator[Sandbox]:
        """A new sandbox, removed on exit. One that only grades need not be sealed."""
        backend = await self._backends.choose(spec)
        sandbox = Sandbox(backend, f"sandbox-{secrets.token_hex(8)}", spec)
        starting = asyncio.create_task(provision(sandbox, sealed=sealed))
        try:
            await asyncio.shield(starting)
            yield sandbox
        finally:
            removal = asyncio.create_task(self._remove(sandbox, starting))
            self._removals.add(removal)
            removal.add_done_callback(self._removals.discard)

    async def probe(self) -> None:
        """Raise a `SandboxError` unless the backend is ready for use."""
        backend = await self._backends.choose(Spec())
        await backend.boxes()
        if backend.name == "local":  # the others might have to pull an image first
            async with self, self.open(Spec()):
                pass

    async def _remove(self, sandbox: Sandbox, starting: asyncio.Task[None]) -> None:
        with suppress(Exception):  # whoever asked for the sandbox has seen this, or has left
            await starting
        sandbox.detach()
        try:
            await sandbox.backend.stop(sandbox.box)
        except SandboxFault as error:
            log.warning("could not remove %s: %s", sandbox.handle, error)
