"""The gRPC and HTTP listeners."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import grpc
from aiohttp import web
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from rollout.console.app import mount_console
from rollout.console.pages import Console
from rollout.gateway import routes as gateway
from rollout.records.access import Role
from rollout.records.errors import InvalidInput
from rollout.records.task import MAX_TASK_BYTES
from rollout.server.admin import Admin
from rollout.server.audits import Audits
from rollout.server.backend import Backend
from rollout.server.batches import Batches
from rollout.server.files import Files, download
from rollout.server.interceptor import Guard
from rollout.server.metrics import serve_metrics
from rollout.server.runs import Runs
from rollout.server.sessions import Sessions
from rollout.server.training import Training
from rollout.v1 import (
    admin_pb2_grpc,
    audits_pb2_grpc,
    batches_pb2_grpc,
    files_pb2_grpc,
    runs_pb2_grpc,
    sessions_pb2_grpc,
    training_pb2_grpc,
)

FOR_TRAINERS = {
    "rollout.v1.Files": (Files, files_pb2_grpc.add_FilesServicer_to_server),
    "rollout.v1.Runs": (Runs, runs_pb2_grpc.add_RunsServicer_to_server),
    "rollout.v1.Batches": (Batches, batches_pb2_grpc.add_BatchesServicer_to_server),
    "rollout.v1.Sessions": (Sessions, sessions_pb2_grpc.add_SessionsServicer_to_server),
    "rollout.v1.Training": (Training, training_pb2_grpc.add_TrainingServicer_to_server),
}
FOR_ADMINS = {
    "rollout.v1.Admin": (Admin, admin_pb2_grpc.add_AdminServicer_to_server),
    "rollout.v1.Audits": (Audits, audits_pb2_grpc.add_AuditsServicer_to_server),
}
SERVICES = FOR_TRAINERS | FOR_ADMINS
# Every other route is for admins. The gateway checks each session's own key.
HTTP_ROLES: dict[str, Role | None] = {"/healthz": None, "/metrics": "monitor", gateway.PREFIX: None}
OPTIONS = (
    ("grpc.max_receive_message_length", MAX_TASK_BYTES + (4 << 20)),
    ("grpc.so_reuseport", 0),  # or a second server would share the port in silence
    ("grpc.http2.min_ping_interval_without_data_ms", 30_000),
)


@asynccontextmanager
async def grpc_listener(backend: Backend, address: str) -> AsyncIterator[str]:
    """Serve on HOST:PORT or unix:PATH, and yield the address with its real port."""
    local = address.startswith("unix:")  # in a private folder, so its callers need no token
    host = "" if local else await backend.gate.check_exposure(address)
    guard, tls = Guard(None if local else backend.gate, FOR_TRAINERS), backend.gate.grpc_tls()
    server = grpc.aio.server(interceptors=[guard], options=OPTIONS)
    checker = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    for name, (servicer, add) in SERVICES.items():
        add(servicer(backend), server)  # type: ignore[operator]
        await checker.set(name, health_pb2.HealthCheckResponse.SERVING)
    reflection.enable_server_reflection(
        [*SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    try:
        port = server.add_secure_port(address, tls) if tls else server.add_insecure_port(address)
    except RuntimeError as error:
        raise InvalidInput(f"cannot listen on {address}; choose another with --grpc") from error
    await server.start()
    try:
        yield address if local else f"{host}:{port}"
    finally:
        await server.stop(grace=0.5)


@asynccontextmanager
async def http_listener(backend: Backend, address: str) -> AsyncIterator[str]:
    """Serve on HOST:PORT, and yield the base URL."""

    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    host, tls = await backend.gate.check_exposure(address), backend.gate.http_tls()
    application = web.Application(middlewares=[backend.gate.middleware(HTTP_ROLES)])
    application.router.add_get("/healthz", healthy)
    application.router.add_get("/metrics", partial(serve_metrics, backend.database))
    console = Console(backend.database, backend.gate.name_of, partial(download, backend))
    mount_console(application, console)
    if backend.runtime:
        application.add_routes(gateway.routes(backend.runtime.outside.admit))
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            port = int(address.rpartition(":")[2])
            await web.TCPSite(runner, host.strip("[]"), port, ssl_context=tls).start()
        except (OSError, OverflowError) as error:
            raise InvalidInput(f"cannot listen on {address}; choose another with --http") from error
        url = f"{'https' if tls else 'http'}://{host}:{runner.addresses[0][1]}"
        if backend.runtime:
            backend.runtime.outside.base_url = url
        yield url
    finally:
        await runner.cleanup()
