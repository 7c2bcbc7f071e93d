"""Requests to one vLLM server, with its failures sorted into faults and refusals."""

import asyncio
from typing import Any, TypeVar

import aiohttp
import msgspec
import orjson
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from rollout.records.errors import EngineFault, EngineRejected

T = TypeVar("T")

CALL_SECONDS = 60
GENERATE = "/inference/v1/generate"
# What a server must be started with to have a route. The other routes update weights.
ENABLED_BY = {
    GENERATE: "--enable-scale-out",
    "/v1/load_lora_adapter": "--enable-lora and VLLM_ALLOW_RUNTIME_LORA_UPDATING=1",
}


class JsonBody(aiohttp.Payload):
    """Lets go of its bytes once they are sent: thousands of long prompts may wait for replies."""

    _autoclose = True

    def __init__(self, **fields: Any) -> None:
        data = orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)
        super().__init__(data, content_type="application/json")
        self._size = len(data)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return str(self._value, encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        data, self._value = self._value, b""
        await writer.write(data)


class VllmHttp:
    def __init__(self, url: str, api_key: str | None) -> None:
        self._base = url.rstrip("/").removesuffix("/v1")
        self.url = str(URL(self._base).with_user(None))  # fit to show
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self.session = aiohttp.ClientSession(
            # Idle connections are dropped before vLLM's own 5 seconds are up.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=3600),
            headers=headers,
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def send(self, method: str, path: str, body: JsonBody | None) -> tuple[int, bytes]:
        request = self.session.request(method, self._base + path, data=body, allow_redirects=False)
        async with request as response:
            return response.status, await response.read()

    async def get(self, path: str, reply: type[T]) -> T:
        return self.decode(await self._call("GET", path, None, CALL_SECONDS), reply)

    async def post(self, path: str, *, seconds: float = CALL_SECONDS, **fields: Any) -> None:
        await self._call("POST", path, JsonBody(**fields), seconds)

    def decode(self, body: bytes, reply: type[T]) -> T:
        try:
            return msgspec.json.decode(body, type=reply)
        except msgspec.DecodeError as error:
            raise EngineFault(f"the engine at {self.url} sent a broken reply: {error}") from error

    def refusal(self, path: str, status: int, body: bytes) -> EngineRejected:
        needs = ENABLED_BY.get(path, "VLLM_SERVER_DEV_MODE=1")
        hint = f" (start vLLM with {needs})" if status == 404 and path != "/v1/models" else ""
        return EngineRejected(f"the engine at {self.url} said {complaint(status, body)}{hint}")

    async def _call(self, method: str, path: str, body: JsonBody | None, seconds: float) -> bytes:
        try:
            async with asyncio.timeout(seconds):
                status, reply = await self.send(method, path, body)
        except (aiohttp.ClientError, OSError) as error:
            problem = str(error) or type(error).__name__
            raise EngineFault(f"cannot reach the engine at {self.url}: {problem}") from error
        if status >= 500:
            raise EngineFault(f"the engine at {self.url} said {complaint(status, reply)}")
        if status != 200:
            raise self.refusal(path, status, reply)
        return reply


def complaint(status: int, body: bytes) -> str:
    return f"HTTP {status}: {body[:1000].decode(errors='replace')}"
