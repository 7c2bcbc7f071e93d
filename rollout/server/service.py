"""The whole service in one process: the store, a worker and the listeners."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from rollout.engines import Engine
from rollout.records.options import RunOptions
from rollout.records.settings import Settings
from rollout.records.settings.service import ListenSettings
from rollout.runtime.fleet import Fleet
from rollout.runtime.teachers import open_teachers
from rollout.runtime.wiring import open_services, open_store
from rollout.runtime.worker import Worker
from rollout.server.access import Gate
from rollout.server.backend import Backend
from rollout.server.listeners import grpc_listener, http_listener
from rollout.store.retention import keep_expiring


@dataclass(frozen=True, slots=True)
class Service:
    backend: Backend
    grpc: str  # the address for a client
    http: str  # the base URL
    working: asyncio.Future[None]  # done once its workers have drained
    drain: Callable[[], object]


@asynccontextmanager
async def open_service(
    settings: Settings,
    defaults: RunOptions,
    listen: ListenSettings,
    *,
    work: bool = True,
    only_run: str | None = None,
    engine: Engine | None = None,
) -> AsyncIterator[Service]:
    """Without a model or without `work`, it plays nothing. With `only_run`, it plays that run."""
    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(open_store(settings))
        gate = Gate(database, listen)
        await gate.grant_configured_tokens()
        services = teachers = None
        if settings.model:
            services = await stack.enter_async_context(open_services(settings, database, engine))
            services.policy.check(defaults)
            teachers = await stack.enter_async_context(
                open_teachers(settings, services.policy, database)
            )
        backend = Backend(settings, defaults, database, gate, services, teachers)
        grpc = await stack.enter_async_context(grpc_listener(backend, listen.grpc))
        http = await stack.enter_async_context(http_listener(backend, listen.http))
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        if settings.rewind_horizon is not None:
            stack.callback(
                tasks.create_task(keep_expiring(database, settings.rewind_horizon)).cancel
            )
        working: asyncio.Future[None] = asyncio.Future()
        drain: Callable[[], object] = working.cancel
        if services and work:
            ray = settings.ray_address
            workers = Fleet(settings, only_run) if ray else Worker(settings, services, only_run)
            working, drain = tasks.create_task(workers.run()), workers.drain
            stack.callback(working.cancel)
        yield Service(backend, grpc, http, working, drain)
