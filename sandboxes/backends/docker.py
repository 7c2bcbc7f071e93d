"""Boxes as Docker containers, with no network and few privileges."""

import asyncio
import socket
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import docker
from docker.errors import DockerException, ImageNotFound, NotFound

from sandboxes.backends import Stream
from sandboxes.errors import SandboxFault, SandboxRefused
from sandboxes.spec import Spec

T = TypeVar("T")

DEFAULT_IMAGE = "python:3.12"
DEPLOYMENT_LABEL = "sandboxes.deployment"
CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID"]
THREADS = 16
FRAME = struct.Struct(">BxxxL")  # how the engine interleaves stdout (1) and stderr (2)


class DockerBackend:
    name = "docker"

    def __init__(self, deployment: str) -> None:
        self._deployment = deployment
        self._threads = ThreadPoolExecutor(THREADS, "docker")

    @cached_property
    def _api(self) -> Any:
        return docker.from_env(version="auto", max_pool_size=THREADS).api

    async def start(self, box: str, spec: Spec) -> None:
        await self._call(lambda: self._start(box, spec))

    def _start(self, box: str, spec: Spec) -> None:
        image = spec.image or DEFAULT_IMAGE
        try:
            self._api.inspect_image(image)
        except ImageNotFound:
            try:
                self._api.pull(image)
            except DockerException as error:
                raise SandboxRefused(f"cannot pull the image {image}: {error}") from error
        memory = spec.limits.memory_mb << 20
        self._api.create_container(
            image,
            name=box,
            hostname="sandbox",
            entrypoint=["sh", "-c", "read -r _"],
            stdin_open=True,
            working_dir=spec.workdir,
            environment=spec.env,
            labels={DEPLOYMENT_LABEL: self._deployment},
            host_config=self._api.create_host_config(
                network_mode="none",
                cap_drop=["ALL"],
                cap_add=CAPABILITIES,
                security_opt=["no-new-privileges"],
                mem_limit=memory,
                memswap_limit=memory,
                cpu_period=100_000,
                cpu_quota=int(spec.limits.cpus * 100_000),
                pids_limit=spec.limits.processes,
                log_config={"type": "none"},
            ),
        )
        self._api.start(box)

    async def attach(self, box: str) -> Stream:
        connection = await self._call(lambda: self._exec(box))
        reader = asyncio.StreamReader()
        transport, _ = await asyncio.get_running_loop().create_connection(
            lambda: _Stdout(reader), sock=connection
        )
        return Stream(reader, transport.write, transport.close)

    def _exec(self, box: str) -> socket.socket:
        command = self._api.exec_create(box, ["sh"], stdin=True, stderr=False)
        hijacked = self._api.exec_start(command, socket=True)
        connection: socket.socket = hijacked._sock.dup()
        hijacked._response.close()
        return connection

    async def boxes(self) -> list[str]:
        mine = {"label": f"{DEPLOYMENT_LABEL}={self._deployment}"}
        found = await self._call(lambda: self._api.containers(all=True, filters=mine))
        return [container["Names"][0].lstrip("/") for container in found]

    async def stop(self, box: str) -> None:
        def remove() -> None:
            with suppress(NotFound):
                self._api.remove_container(box, force=True, v=True)

        await self._call(remove)

    async def _call(self, request: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, request)
        except (DockerException, OSError) as error:
            raise SandboxFault(f"Docker failed: {error}") from error


class _Stdout(asyncio.Protocol):
    """Feeds a reader with the payloads of the engine's frames."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self._buffer = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._reader.set_transport(transport)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        while len(self._buffer) >= FRAME.size:
            end = FRAME.size + FRAME.unpack_from(self._buffer)[1]
            if len(self._buffer) < end:
                break
            self._reader.feed_data(self._buffer[FRAME.size : end])
            del self._buffer[:end]

    def connection_lost(self, exc: Exception | None) -> None:
        self._reader.feed_eof()
