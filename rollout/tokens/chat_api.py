"""Any OpenAI-compatible chat endpoint. Unlike an engine, it takes and returns text."""

import asyncio
import random
import re
import time
from contextlib import suppress
from typing import Any, Self

import aiohttp
import msgspec
from msgspec import Struct

from rollout.records.errors import EngineFault, EngineRejected

AWAY = {408, 409, 429, 502, 503, 504, 529}
MAX_SERVER_ERRORS = 4
TOO_LONG = re.compile(r"context[ _](length|window|size)|prompt is too long", re.I)


class Function(Struct):
    name: str
    arguments: str = ""


class Call(Struct):
    function: Function
    id: str | None = None


class Said(Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[Call] | None = None


class Choice(Struct):
    message: Said
    finish_reason: str | None = None


class Counts(Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Completion(Struct):
    choices: tuple[Choice]
    usage: Counts | None = None


class ChatApi:
    def __init__(self, url: str, *, patience: float, api_key: str | None) -> None:
        self._url, self._patience = f"{url.rstrip('/')}/chat/completions", patience
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._limit_field = "max_tokens"  # which all take but OpenAI's reasoning models

    async def __aenter__(self) -> Self:
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=3600),
            headers=self._headers,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def complete(self, fields: dict[str, Any], max_tokens: int) -> Completion | None:
        """None if the conversation does not fit the model's context."""
        status, body = await self._post(fields | {(field := self._limit_field): max_tokens})
        if status == 400 and field == "max_tokens" and "Use 'max_completion_tokens'" in body:
            self._limit_field = "max_completion_tokens"
            return await self.complete(fields, max_tokens)
        if status == 400 and TOO_LONG.search(body):  # there may be room for a shorter reply
            status, body = await self._post(fields)
        if status == 400 and TOO_LONG.search(body):
            return None
        if status != 200:
            raise EngineRejected(f"the chat API said HTTP {status}: {body[:1000]}")
        try:
            return msgspec.json.decode(body, type=Completion)
        except msgspec.DecodeError as error:
            raise EngineFault(f"the chat API sent a broken reply ({error}): {body[:300]}") from None

    async def _post(self, fields: dict[str, Any]) -> tuple[int, str]:
        """Post until there is an answer that another try would not change."""
        deadline, errors, pause = None, 0, 0.1
        while True:
            pause = min(pause * 2, 20)
            wait = pause * random.uniform(0.5, 1)
            try:
                async with self._http.post(self._url, json=fields) as response:
                    status, body = response.status, await response.text(errors="replace")
            except (aiohttp.ClientError, OSError) as error:
                problem = str(error) or type(error).__name__
            else:
                if status < 500 and status not in AWAY:
                    return status, body
                errors += status not in AWAY
                problem = f"HTTP {status}: {body[:1000]}"
                with suppress(KeyError, ValueError):
                    wait = max(wait, min(float(response.headers["Retry-After"]), self._patience))
            deadline = deadline or time.monotonic() + self._patience
            if errors >= MAX_SERVER_ERRORS or time.monotonic() > deadline:
                raise EngineFault(f"the chat API keeps failing: {problem}")
            await asyncio.sleep(wait)
