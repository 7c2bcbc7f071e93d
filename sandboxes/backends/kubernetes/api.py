"""The pods of one namespace, over the Kubernetes API.

The official client supplies the address and credentials. Requests go straight to aiohttp, because
its models cost more than a command does.
"""

import asyncio
import json
import os
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from importlib import import_module
from pathlib import Path
from typing import Any

import aiohttp

from sandboxes.backends import READ_AHEAD, Stream
from sandboxes.errors import SandboxFault, SandboxRefused

Json = dict[str, Any]

OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
STDIN, STDOUT = b"\0", b"\1"  # the first byte of a message names its channel
PING_SECONDS = 20  # keeps a silent stream open through load balancers, and finds a dead one
TRIES = 6
WATCH_SECONDS = 60


class ApiError(SandboxFault):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"Kubernetes answered {status}: {message}")
        self.status, self.message = status, message


class Pods:
    _session: aiohttp.ClientSession | None = None

    def __init__(self, namespace: str | None) -> None:
        self.namespace = namespace
        self._connecting = asyncio.Lock()
        self._streams: set[asyncio.Task[None]] = set()

    async def request(self, method: str, path: str = "", body: Any = None, **query: str) -> Json:
        """Repeats a request that was throttled or lost, so it must be safe to repeat."""
        for attempt in range(TRIES):
            try:
                async with self._respond(method, path, body, query) as response:
                    return dict(await response.json())
            except SandboxFault as error:
                lasting = (
                    isinstance(error, ApiError) and error.status < HTTPStatus.TOO_MANY_REQUESTS
                )
                if lasting or attempt == TRIES - 1:
                    raise
            await asyncio.sleep(0.2 * 2**attempt)
        raise AssertionError

    async def watch(self, name: str) -> AsyncGenerator[Json, None]:
        """A pod as it is, then after each change. Raises `ApiError` once it is gone."""
        while True:
            pod = await self.request("GET", f"/{name}")
            yield pod
            query = {
                "watch": "true",
                "fieldSelector": f"metadata.name={name}",
                "resourceVersion": pod["metadata"]["resourceVersion"],
                "timeoutSeconds": str(WATCH_SECONDS),
            }
            async with self._respond("GET", "", None, query) as response:
                async for line in response.content:
                    if (event := json.loads(line))["type"] != "MODIFIED":
                        break
                    yield event["object"]

    async def execute(self, pod: str, container: str, command: Sequence[str]) -> Stream:
        session = await self._connect()
        query = [("container", container), ("stdin", "true"), ("stdout", "true")]
        try:
            socket = await session.ws_connect(
                f"{self._url}/{pod}/exec",
                params=query + [("command", word) for word in command],
                protocols=["v4.channel.k8s.io"],
                headers=await self._headers(),
                heartbeat=PING_SECONDS,
                **self._route,
            )
        except aiohttp.WSServerHandshakeError as error:
            raise ApiError(error.status, f"cannot exec in {pod}") from error
        except (aiohttp.ClientError, OSError) as error:
            raise SandboxFault(f"cannot reach Kubernetes: {error}") from error
        channel = _Channel(socket)
        task = asyncio.create_task(channel.run())
        self._streams.add(task)
        task.add_done_callback(self._streams.discard)
        return Stream(channel.reader, channel.outgoing.put_nowait, channel.close)

    async def close(self) -> None:
        for stream in self._streams:
            stream.cancel()
        await asyncio.gather(*self._streams, return_exceptions=True)
        if self._session:
            await self._session.close()
            self._session = None

    @asynccontextmanager
    async def _respond(
        self, method: str, path: str, body: Any, query: dict[str, str]
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        session, headers = await self._connect(), await self._headers()
        if method == "PATCH":
            headers["Content-Type"] = "application/strategic-merge-patch+json"
        try:
            async with session.request(
                method, self._url + path, json=body, params=query, headers=headers, **self._route
            ) as response:
                if not response.ok:
                    message = await response.text()
                    with suppress(ValueError, KeyError):
                        message = json.loads(message)["message"]
                    raise ApiError(response.status, message)
                yield response
        except (aiohttp.ClientError, OSError) as error:
            raise SandboxFault(f"cannot reach Kubernetes: {error}") from error

    async def _headers(self) -> dict[str, str]:
        settings = await self._settings.auth_settings()  # renews a token that is about to expire
        return {each["key"]: each["value"] for each in settings.values()}

    async def _connect(self) -> aiohttp.ClientSession:
        async with self._connecting:
            if not self._session:
                kubernetes: Any = await asyncio.to_thread(import_module, "kubernetes.aio")
                self._settings = settings = kubernetes.client.Configuration()
                own = await _load(kubernetes.config, settings)
                self.namespace = self.namespace or own
                self._url = f"{settings.host}/api/v1/namespaces/{self.namespace}/pods"
                self._route = {"server_hostname": settings.tls_server_name, "proxy": settings.proxy}
                tls = kubernetes.client.rest.RESTClientObject(settings).ssl_context
                self._session = aiohttp.ClientSession(
                    connector=aiohttp.TCPConnector(limit=0, ssl=tls),
                    timeout=aiohttp.ClientTimeout(sock_connect=30, sock_read=2 * WATCH_SECONDS),
                    read_bufsize=1 << 20,
                )
            return self._session


async def _load(config: Any, settings: Any) -> str:
    """Fill in the settings as kubectl would, and return the namespace that goes with them."""
    try:
        if OWN_NAMESPACE.exists() and not os.environ.get("KUBECONFIG"):
            config.load_incluster_config(client_configuration=settings)
            return OWN_NAMESPACE.read_text().strip()
        loader = await config.load_kube_config(os.environ.get("KUBECONFIG"), None, settings)
        return str(loader.current_context["context"].get("namespace", "default"))
    except (config.ConfigException, OSError) as error:
        raise SandboxRefused(f"no Kubernetes cluster is configured: {error}") from error


class _Channel(asyncio.ReadTransport):
    """Joins a WebSocket to a reader, which pauses it when it is full, and a queue of writes."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket
        self._flowing, self._closed = asyncio.Event(), asyncio.Event()
        self._flowing.set()
        self.outgoing: asyncio.Queue[bytes] = asyncio.Queue()
        self.reader = asyncio.StreamReader(READ_AHEAD)
        self.reader.set_transport(self)

    def pause_reading(self) -> None:
        self._flowing.clear()

    def resume_reading(self) -> None:
        self._flowing.set()

    def close(self) -> None:
        self._closed.set()

    async def run(self) -> None:
        parts = [*map(asyncio.create_task, (self._receive(), self._send(), self._closed.wait()))]
        try:
            await asyncio.wait(parts, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for part in parts:
                part.cancel()
            await asyncio.gather(*parts, return_exceptions=True)
            self.reader.feed_eof()
            await self._socket.close()

    async def _receive(self) -> None:
        async for message in self._socket:
            if message.type == aiohttp.WSMsgType.BINARY and message.data[:1] == STDOUT:
                self.reader.feed_data(message.data[1:])
                await self._flowing.wait()

    async def _send(self) -> None:
        while True:
            data = await self.outgoing.get()
            for start in range(0, len(data), READ_AHEAD):
                await self._socket.send_bytes(STDIN + data[start : start + READ_AHEAD])
