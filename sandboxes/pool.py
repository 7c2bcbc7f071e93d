"""Hands out sandboxes, each only once. Starts and removals are kept off the critical path."""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from sandboxes.backends import Backend, Tenant
from sandboxes.backends.auto import BackendName, Backends
from sandboxes.config import Config
from sandboxes.errors import SandboxError, SandboxFault, SandboxWrecked
from sandboxes.provision import provision
from sandboxes.sandbox import Sandbox
from sandboxes.seal.cache import Cache
from sandboxes.spec import Spec

log = logging.getLogger(__name__)

UNWANTED_SECONDS = 5  # covers the moment between an episode leaving the queue and asking
STALE_SECONDS = 600  # so that a warm box has nearly all of its lifetime before it


@dataclass(frozen=True, slots=True)
class Order:
    spec: Spec
    sealed: bool = True

    @property
    def key(self) -> tuple[str, bool]:
        return self.spec.digest, self.sealed


@dataclass(frozen=True, slots=True)
class InUse:
    """What the reaper must leave."""

    owners: Collection[str]
    handles: Collection[str]


@dataclass(eq=False, slots=True)
class _Build:
    """A sandbox that is being made, or waits for its user."""

    order: Order
    task: asyncio.Task[Sandbox] = field(init=False)
    sandbox: Sandbox | None = None
    began: float = field(default_factory=time.monotonic)
    wanted: float = field(default_factory=time.monotonic)


class Pool:
    def __init__(
        self,
        backend: BackendName = "auto",
        config: Config | None = None,
        *,
        deployment: str = "default",
        cache: Path | None = None,
    ) -> None:
        self.config = config = config or Config()
        self.owner = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self.cache = Cache(cache)
        self._backends = Backends(backend, Tenant(deployment, self.owner, config.lifetime), config)
        # Apart, so that a grader never waits for a place that agents hold.
        self._places: dict[bool, AbstractAsyncContextManager[Any]] = {
            sealed: asyncio.Semaphore(config.capacity) if config.capacity else nullcontext()
            for sealed in (True, False)
        }
        self._warm: list[_Build] = []
        self._held: set[Sandbox] = set()
        self._removals: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        while self._warm:
            self._discard(self._warm.pop())
        if self._removals:
            await asyncio.wait(self._removals)
        await self._backends.close()

    @asynccontextmanager
    async def open(self, spec: Spec, *, sealed: bool = True) -> AsyncIterator[Sandbox]:
        """A new sandbox, removed on exit. One that only grades need not be sealed."""
        order = Order(spec, sealed)
        async with self._places[sealed]:
            build = await self._take_warm(order) or self._build(order)
            try:
                yield await asyncio.shield(build.task)
            finally:
                self._discard(build)

    @asynccontextmanager
    async def attach(self, handle: str, spec: Spec) -> AsyncIterator[Sandbox]:
        """Take over a sandbox that another process left running. It too is removed on exit."""
        name, _, box = handle.partition("/")
        async with self._places[True]:
            sandbox = Sandbox(self._backends.named(name), box, spec)
            with suppress(SandboxWrecked):  # not a fault: its next command reports it
                await sandbox.backend.check(box)
            self._held.add(sandbox)
            try:
                yield sandbox
            finally:
                self._later(self._release(sandbox))

    def expect(self, orders: Iterable[Order]) -> None:
        """Keep sandboxes warm for the first of these orders, and drop those no longer wanted."""
        now, spare, missing = time.monotonic(), list(self._warm), []
        # Warm boxes give way, or they could hold the room that a grader waits for.
        for order in () if self._backends.crowded else orders:
            if build := next((each for each in spare if each.order.key == order.key), None):
                build.wanted = now
                spare.remove(build)
            else:
                missing.append(order)
        for build in list(self._warm):
            stale = build.task.done() and now > build.began + STALE_SECONDS
            if stale or now > build.wanted + UNWANTED_SECONDS:
                self._warm.remove(build)
                self._discard(build)
        self._warm += map(self._build, missing[: self.config.warm - len(self._warm)])

    @property
    def ready(self) -> int:
        """How many warm sandboxes have finished starting."""
        return sum(build.task.done() for build in self._warm)

    async def reap(self, in_use: Callable[[], Awaitable[InUse]]) -> list[str]:
        """Remove this deployment's boxes that nobody uses or that are past their deadline."""
        found = []
        for backend in map(self._backends.named, self._backends.names):
            with suppress(SandboxError):  # `auto` does not need Docker to be there
                found += [(backend, box) for box in await backend.boxes()]
        held = {sandbox.box for sandbox in self._held}
        used = await in_use()  # asked last, so that it knows of every box that was listed
        reaped = []
        for backend, box in found:
            handle = f"{backend.name}/{box.name}"
            mine = box.owner == self.owner
            owned = box.name in held or (not mine and box.owner in used.owners)
            if box.deadline < time.time() or not (owned or handle in used.handles):
                reaped.append(handle)
                self._later(_stop(backend, box.name))
        return reaped

    async def probe(self) -> None:
        """Raise a `SandboxError` unless the backend is ready for use."""
        async with self:
            backend = await self._backends.choose(Spec())
            await backend.boxes()
            if backend.name == "local":  # the others might have to pull an image first
                async with self.open(Spec()):
                    pass

    async def _take_warm(self, order: Order) -> _Build | None:
        while build := next((each for each in self._warm if each.order.key == order.key), None):
            self._warm.remove(build)
            if not build.task.done():
                return build
            try:
                await build.task.result().script(":")
            except BaseException as error:  # it failed to start, or was lost while it waited
                self._discard(build)
                if not isinstance(error, SandboxError):
                    raise
            else:
                return build
        return None

    def _build(self, order: Order) -> _Build:
        async def make() -> Sandbox:
            self.config.admit(order.spec)
            backend = await self._backends.choose(order.spec)
            build.sandbox = sandbox = Sandbox(
                backend, f"sandbox-{secrets.token_hex(8)}", order.spec
            )
            self._held.add(sandbox)
            await provision(sandbox, sealed=order.sealed, cache=self.cache)
            return sandbox

        build = _Build(order)
        build.task = asyncio.create_task(make())
        return build

    def _discard(self, build: _Build) -> None:
        async def discard() -> None:
            await asyncio.gather(build.task, return_exceptions=True)
            if build.sandbox:
                await self._release(build.sandbox)

        build.task.cancel()
        self._later(discard())

    async def _release(self, sandbox: Sandbox) -> None:
        sandbox.detach()
        try:
            if not sandbox.keep:
                await _stop(sandbox.backend, sandbox.box)
        finally:
            self._held.discard(sandbox)

    def _later(self, removal: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(removal)
        self._removals.add(task)
        task.add_done_callback(self._removals.discard)


async def _stop(backend: Backend, box: str) -> None:
    try:
        await backend.stop(box)
    except SandboxFault as error:
        log.warning("could not remove %s/%s: %s", backend.name, box, error)
