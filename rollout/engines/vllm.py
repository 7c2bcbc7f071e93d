"""A vLLM server, through its token API."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self, TypeVar

import aiohttp
import msgspec
import numpy as np
import orjson

from rollout.engines import Capabilities, Generation, Labelled, Request
from rollout.engines import vllm_wire as wire
from rollout.engines.prompt import Prompt
from rollout.records.errors import EngineFault, EngineRejected
from rollout.records.log import Floats, Tokens

T = TypeVar("T")

GENERATE = "/inference/v1/generate"
ABORT = "/inference/v1/abort_requests"
UNLABELLED = "default"
AWAY = {408, 429, 502, 503, 504}  # statuses of an engine that is paused, busy or restarting
MAX_SERVER_ERRORS = 4

# vLLM fills what a request leaves out from the model's generation_config.json, so all are sent.
NEUTRAL = {
    "n": 1,
    "temperature": 1.0,
    "top_p": 1.0,
    "top_k": 0,
    "min_p": 0.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "repetition_penalty": 1.0,
    "max_tokens": 1,
    "logprobs": 0,
    "detokenize": False,
}


class VllmEngine:
    def __init__(self, url: str, *, patience: float, api_key: str | None = None) -> None:
        self.url = url.rstrip("/").removesuffix("/v1")
        self._patience = patience
        self._headers = {"Content-Type": "application/json"}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key}"

    async def __aenter__(self) -> Self:
        self._http = aiohttp.ClientSession(
            # Idle connections are dropped before vLLM's own 5 seconds are up.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=3600),
            headers=self._headers,
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def describe(self) -> Capabilities:
        try:
            models = self._decode(*await self._send("GET", "/v1/models"), wire.Models).data
        except (aiohttp.ClientError, OSError) as error:
            raise EngineFault(f"cannot reach the engine at {self.url}: {error}") from error
        limit = next((model.max_model_len for model in models if not model.parent), None)
        if not limit:
            raise EngineRejected(f"{self.url} reports no max_model_len; is it a vLLM server?")
        # Replies do not say which logprob mode is on. Only a processed one moves with temperature.
        probe = Prompt(np.arange(100, 108, dtype=np.int32))
        cool, hot = [await self._inspect(probe, temperature=each) for each in (1.0, 4.0)]
        return Capabilities(
            max_context=limit,
            processed_logprobs=abs(max(_logprobs(cool).values()) - max(_logprobs(hot).values()))
            > 0.25,
            label=hot.weight_versions[-1].version if hot.weight_versions else UNLABELLED,
        )

    async def generate(self, request: Request) -> Generation:
        sampling = request.sampling
        reply = await self._generate(
            request.prompt,
            wire.Generated,
            temperature=sampling.temperature,
            max_tokens=request.max_tokens,
            stop_token_ids=request.stop_ids,
            stop=sampling.stop,
            detokenize=bool(sampling.stop),
        )
        return _generation(reply.choices[0])

    async def score(self, tokens: Tokens, positions: Sequence[int], temperature: float) -> Floats:
        if temperature not in (0, 1):  # prompt logprobs ignore the temperature
            scores = [await self._score_one(tokens, each, temperature) for each in positions]
            return np.array(scores, np.float32)
        # A prompt must leave room for one token, so the last one is scored apart.
        *early, last = positions
        scores = [await self._score_one(tokens, last, 1)]
        if early:
            prompt = Prompt(tokens[:last])
            reply = await self._generate(prompt, wire.Generated, prompt_logprobs=0)
            table = reply.prompt_logprobs or []
            scores[:0] = [(table[each] or {})[tokens[each]].logprob for each in early]
        return np.array(scores, np.float32)

    async def _score_one(self, tokens: Tokens, position: int, temperature: float) -> float:
        token = int(tokens[position])
        # The reply lists the sampled token first and drops the last one asked for.
        asked = [token, token ^ 1]
        prompt = Prompt(tokens[:position])
        reply = await self._inspect(prompt, temperature=temperature, logprob_token_ids=asked)
        return _logprobs(reply)[token]

    async def _inspect(self, prompt: Prompt, **parameters: Any) -> wire.Inspection:
        return (await self._generate(prompt, wire.Inspected, logprobs=2, **parameters)).choices[0]

    async def _generate(self, prompt: Prompt, reply: type[T], **parameters: Any) -> T:
        """Post until the engine answers. A request that we stop waiting for is aborted."""
        deadline, errors, pause = None, 0, 0.05
        while True:
            request_id = secrets.token_hex(12)
            rest = orjson.dumps({"request_id": request_id, "sampling_params": NEUTRAL | parameters})
            try:
                status, body = await self._send(
                    "POST", GENERATE, b'{"token_ids":[%b],%b' % (prompt.json(), rest[1:])
                )
            except (aiohttp.ClientError, OSError) as error:
                await self._abort(request_id)
                problem = str(error) or type(error).__name__
            except asyncio.CancelledError:
                await self._abort(request_id)
                raise
            else:
                if status < 500 and status not in AWAY:
                    return self._decode(status, body, reply)
                errors += status not in AWAY
                problem = _complaint(status, body)
            deadline = deadline or time.monotonic() + self._patience
            if errors >= MAX_SERVER_ERRORS or time.monotonic() > deadline:
                raise EngineFault(f"the engine at {self.url} keeps failing: {problem}")
            await asyncio.sleep(pause := min(pause * 2, 2))

    async def _abort(self, request_id: str) -> None:
        # With the bare id, vLLM reports success and does nothing.
        body = orjson.dumps({"request_ids": [f"generate-tokens-{request_id}"]})
        with suppress(aiohttp.ClientError, OSError):
            async with asyncio.timeout(2):
                await self._send("POST", ABORT, body)

    async def _send(self, method: str, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        payload = None if body is None else aiohttp.BytesPayload(body)
        async with self._http.request(method, self.url + path, data=payload) as response:
            return response.status, await response.read()

    def _decode(self, status: int, body: bytes, reply: type[T]) -> T:
        if status != 200:
            hint = " (start vLLM with --enable-scale-out)" if status == 404 else ""
            raise EngineRejected(f"the engine at {self.url} said {_complaint(status, body)}{hint}")
        try:
            return msgspec.json.decode(body, type=reply)
        except msgspec.DecodeError as error:
            raise EngineFault(f"the engine at {self.url} sent a broken reply: {error}") from error


def _generation(choice: wire.Choice) -> Generation:
    tokens = np.array(choice.token_ids or (), np.int32)
    content = choice.logprobs.content if choice.logprobs else ()
    logprobs = np.array([each.logprob for each in content], np.float32)
    spans = choice.weight_versions or [wire.WeightSpan(UNLABELLED, 0, len(tokens))]
    labels = [
        Labelled(each.start, each.end, each.version) for each in spans if each.end > each.start
    ]
    edges = [0, *(span.end for span in labels)]
    if len(logprobs) != len(tokens) or edges != [*(span.start for span in labels), len(tokens)]:
        raise EngineFault("the engine's logprobs or weight versions do not match its tokens")
    if len(tokens) and logprobs.min() <= -9999:  # how vLLM spells NaN and -inf
        raise EngineFault("the engine sampled a token whose logprob is not finite")
    match choice.finish_reason:
        case "stop" | "length" | "abort" as finish:
            return Generation(tokens, logprobs, labels, finish)
        case "repetition":
            return Generation(tokens, logprobs, labels, "length")
    raise EngineFault(f"the engine ended a reply with '{choice.finish_reason}'")


def _logprobs(inspection: wire.Inspection) -> dict[int, float]:
    (position,) = inspection.logprobs.content
    return {each.token_id: each.logprob for each in (position, *position.top_logprobs)}


def _complaint(status: int, body: bytes) -> str:
    return f"HTTP {status}: {body[:1000].decode(errors='replace')}"
