"""A vLLM server, through its token API."""

import asyncio
import io
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, Self, TypeVar

import aiohttp
import numpy as np

from rollout.engines import Capabilities, Generation, Labelled, Request
from rollout.engines import vllm_wire as wire
from rollout.engines.prompt import Prompt
from rollout.engines.vllm_http import GENERATE, JsonBody, VllmHttp, complaint
from rollout.engines.vllm_weights import VllmControls
from rollout.records.errors import EngineFault, EngineRejected
from rollout.records.extras import NO_EXTRAS, Extras
from rollout.records.log import Floats, Tokens
from rollout.records.weights import ADAPTER, INITIAL

T = TypeVar("T")

ABORT = "/inference/v1/abort_requests"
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
PASSED_ON = (
    *("temperature", "top_k", "top_p", "stop"),
    *("presence_penalty", "frequency_penalty", "repetition_penalty"),
)


class _AdapterChanged(EngineFault):
    """A request named another LoRA adapter than the engine's current one."""


class VllmEngine:
    def __init__(self, url: str, *, patience: float, api_key: str | None = None) -> None:
        self._url, self._patience, self._api_key = url, patience, api_key

    async def __aenter__(self) -> Self:
        self._http = VllmHttp(self._url, self._api_key)
        self.url, self.controls = self._http.url, VllmControls(self._http)
        self._max_context = 0
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.session.close()

    async def describe(self) -> Capabilities:
        models = (await self._http.get("/v1/models", wire.Models)).data
        limit = next((model.max_model_len for model in models if not model.parent), None)
        if not limit:
            raise EngineRejected(f"{self.url} reports no max_model_len; is it a vLLM server?")
        self._max_context = limit
        # Replies do not say which logprob mode is on. Only a processed one moves with sampling.
        probe = Prompt(np.arange(100, 108, dtype=np.int32))
        narrow = await self._inspect(probe, top_k=8)
        masks = processed = narrow.sampling_mask is not None  # vLLM has masks only in that mode
        if not masks:
            hot = await self._inspect(probe, temperature=2.0)
            processed = abs(max(_logprobs(narrow).values()) - max(_logprobs(hot).values())) > 0.25
        label = narrow.weight_versions[-1].version if narrow.weight_versions else INITIAL
        return Capabilities(limit, processed, label, sampling_masks=masks)

    async def generate(self, request: Request) -> Generation:
        sampling, adapter = request.sampling, self.controls.adapter
        try:
            reply = await self._generate(
                request.prompt,
                wire.Generated,
                **{name: getattr(sampling, name) for name in PASSED_ON},
                max_tokens=request.max_tokens,
                stop_token_ids=request.stop_ids,
                detokenize=bool(sampling.stop),
                routed_experts_prompt_start=max(request.known - 1, 0),
            )
        except _AdapterChanged:
            return Generation.nothing()
        generation = _generation(reply.choices[0])
        for *_, label in generation.labels:
            if adapter != (label if label.startswith(ADAPTER) else None):
                self.controls.note(label)  # the label is not of the weights that were asked for
                return Generation.nothing()
        return generation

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

    async def uses_float32(self) -> bool:
        try:
            info = await self._http.get("/server_info?config_format=json", wire.ServerInfo)
        except EngineRejected:  # it tells only in development mode, and its default is 16 bits
            return False
        return info.vllm_config.model_config.dtype == "torch.float32"

    async def teach(self, tokens: Tokens, positions: Sequence[int], top_k: int) -> Extras:
        table = await self._logprob_table(tokens[: positions[-1] + 1], top_k)
        try:
            logprobs = np.array([table[at][tokens[at]] for at in positions], np.float32)
            if not top_k:
                return Extras(teacher_logprobs=logprobs)
            best = [
                sorted(table[at].items(), key=lambda pair: -pair[1])[:top_k] for at in positions
            ]
            top = np.array(best).reshape(len(positions), top_k, 2)
        except (LookupError, ValueError) as error:
            raise EngineFault(f"the engine at {self.url} left out some prompt logprobs") from error
        return Extras(
            teacher_logprobs=logprobs,
            teacher_top_ids=top[..., 0].astype(np.int32),
            teacher_top_logprobs=top[..., 1].astype(np.float32),
        )

    async def _logprob_table(self, tokens: Tokens, top_k: int) -> list[dict[int, float]]:
        """For each position, the logprobs of its token and of the likeliest ones."""
        limit = self._max_context or (await self.describe()).max_context
        prompt = Prompt(tokens[: limit - 1])  # it must leave room for one token
        rows = (await self._generate(prompt, wire.Generated, prompt_logprobs=top_k)).prompt_logprobs
        table = [{id: each.logprob for id, each in (row or {}).items()} for row in rows or ()]
        if len(prompt) < len(tokens):
            # Greedy, because the sampled token takes the place of one of the likeliest.
            reply = await self._generate(prompt, wire.Inspected, logprobs=top_k, temperature=0)
            own = await self._score_one(tokens, len(prompt), 1)
            table.append(_logprobs(reply.choices[0]) | {int(tokens[len(prompt)]): own})
        return table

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
        adapter, parameters = self.controls.adapter, NEUTRAL | parameters
        while True:
            request_id = secrets.token_hex(12)
            fields = {"request_id": request_id, "model": adapter, "sampling_params": parameters}
            request = JsonBody(token_ids=prompt.array(), **fields)
            try:
                status, body = await self._http.send("POST", GENERATE, request)
            except (aiohttp.ClientError, OSError) as error:
                await self._abort(request_id)
                problem = str(error) or type(error).__name__
            except asyncio.CancelledError:
                await self._abort(request_id)
                raise
            else:
                if status == 200:
                    return self._http.decode(body, reply)
                if status == 404 and adapter and await self.controls.label() != adapter:
                    raise _AdapterChanged(f"the engine at {self.url} has changed its weights")
                if status < 500 and status not in AWAY:
                    raise self._http.refusal(GENERATE, status, body)
                errors += status not in AWAY
                problem = complaint(status, body)
            deadline = deadline or time.monotonic() + self._patience
            if errors >= MAX_SERVER_ERRORS or time.monotonic() > deadline:
                raise EngineFault(f"the engine at {self.url} keeps failing: {problem}")
            await asyncio.sleep(pause := min(pause * 2, 2))

    async def _abort(self, request_id: str) -> None:
        # With the bare id, vLLM reports success and does nothing.
        body = JsonBody(request_ids=[f"generate-tokens-{request_id}"])
        with suppress(aiohttp.ClientError, OSError):
            async with asyncio.timeout(2):
                await self._http.send("POST", ABORT, body)


def _generation(choice: wire.Choice) -> Generation:
    tokens = np.array(choice.token_ids or (), np.int32)
    content = choice.logprobs.content if choice.logprobs else ()
    logprobs = np.array([each.logprob for each in content], np.float32)
    spans = choice.weight_versions or [wire.WeightSpan(INITIAL, 0, len(tokens))]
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
            return Generation(tokens, logprobs, labels, finish, _extras(choice))
        case "repetition":
            return Generation(tokens, logprobs, labels, "length", _extras(choice))
    raise EngineFault(f"the engine ended a reply with '{choice.finish_reason}'")


def _logprobs(inspection: wire.Inspection) -> dict[int, float]:
    (position,) = inspection.logprobs.content
    return {each.token_id: each.logprob for each in (position, *position.top_logprobs)}


def _extras(choice: wire.Choice) -> Extras:
    arrays = {}
    if choice.routed_experts:
        arrays["routed_experts"] = np.load(io.BytesIO(choice.routed_experts))
    if masks := choice.sampling_mask:
        if len(masks) != len(choice.token_ids or ()):
            raise EngineFault("the engine's sampling masks do not match its tokens")
        arrays["sampling_mask_sizes"] = np.fromiter(map(len, masks), np.int32)
        arrays["sampling_mask_ids"] = np.fromiter(chain.from_iterable(masks), np.int32)
    return Extras(**arrays) if arrays else NO_EXTRAS
