"""A policy: a model's engines, its tokenizer and template, and the versions of its weights."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import msgspec
import numpy as np

from rollout.engines import Capabilities, Engine, Generation, Request
from rollout.engines.replicas import Replicas
from rollout.records.errors import Conflict, EngineFault, EngineRejected
from rollout.records.extras import NO_EXTRAS, Extras
from rollout.records.log import Finish, Floats, Span, Tokens
from rollout.records.message import ToolSchema
from rollout.records.options import RunOptions
from rollout.records.weights import INVALID
from rollout.store.database import Database
from rollout.store.policies import WEIGHTS
from rollout.tokens.model import ChatModel
from rollout.tokens.publisher import Publisher
from rollout.tokens.renderer import Renderer
from rollout.tokens.versions import Versions

MAX_EMPTY_ABORTS = 100


@dataclass(frozen=True, slots=True)
class Reply:
    tokens: Tokens
    logprobs: Floats  # aligned with `tokens`
    versions: tuple[Span, ...]  # covering `tokens`
    finish: Finish
    extras: Extras = NO_EXTRAS


class Policy:
    capabilities: Capabilities  # that every engine has

    def __init__(
        self, model: ChatModel, engines: Replicas[Engine], versions: Versions, database: Database
    ) -> None:
        self.name, self.model = versions.policy, model
        self.engines, self.versions = engines, versions
        controls = [engine.controls for engine in engines.engines if engine.controls]
        self._publisher = Publisher(Replicas(controls, 0), versions, database) if controls else None
        self._held: dict[Engine, str] = {}  # the label that each engine last had
        self._catching_up = {engine: asyncio.Lock() for engine in engines.engines}

    @property
    def publisher(self) -> Publisher:
        if not self._publisher:
            raise Conflict("this policy's engine belongs to its trainer, which updates it itself")
        return self._publisher

    async def connect(self) -> None:
        _renderer(self.model, msgspec.json.encode(((), "auto", {})))  # refuses an unusable template
        described = await self.engines.each(self._describe)
        self.capabilities = Capabilities.shared(list(described.values()))
        for engine, capabilities in described.items():
            self._held[engine] = capabilities.label
            await self.versions.number_of(capabilities.label)

    async def prepare(self, run_id: int) -> None:
        """Before a run starts, find out which weights the engines hold."""
        if self._publisher:
            with suppress(EngineFault):  # episodes wait for an engine that is away
                self._held |= await self.engines.each(self._label)
                await self._publisher.adopt(list(self._held.values()), run_id)

    def check(self, options: RunOptions) -> None:
        """Refuse options under which these engines' tokens or logprobs would be wrong."""
        self.capabilities.check(options)

    def renderer(
        self, tools: Sequence[ToolSchema], tool_format: str, variables: Mapping[str, Any]
    ) -> Renderer:
        return _renderer(self.model, msgspec.json.encode((tools, tool_format, variables)))

    @property
    def engine(self) -> Engine:
        """One of the engines, for checks that compare with a single forward pass."""
        return next(iter(self._held))

    async def version_of(self, label: str) -> int:
        return await self.versions.number_of(label)

    async def reply(self, request: Request) -> Reply:
        """Sample a whole reply. One that the engine aborts goes on from the tokens it has."""
        parts: list[Generation] = []
        spans: list[Span] = []
        length = empty = 0
        while True:
            part, numbers = await self.engines.call(request.group, partial(self._sample, request))
            for (start, end, _), number in zip(part.labels, numbers, strict=True):
                spans.append(Span(length + start, length + end, number))
            parts.append(part)
            length += len(part.tokens)
            left = request.max_tokens - len(part.tokens)
            stopped = len(part.tokens) > 0 and part.tokens[-1] in request.stop_ids
            if part.finish != "abort" or stopped or left <= 0:
                break
            if len(part.tokens):
                prompt, empty = request.prompt + part.tokens, 0
                request = replace(request, prompt=prompt, known=len(prompt), max_tokens=left)
            elif (empty := empty + 1) > MAX_EMPTY_ABORTS:
                raise EngineFault("the engine aborts every request, or has outdated weights")
        return Reply(
            tokens=np.concatenate([each.tokens for each in parts]),
            logprobs=np.concatenate([each.logprobs for each in parts]),
            versions=tuple(spans),
            finish="stop" if stopped or part.finish == "stop" else "length",
            extras=Extras.join([each.extras for each in parts if len(each.tokens)]),
        )

    async def _sample(self, request: Request, engine: Engine) -> tuple[Generation, list[int]]:
        """Tokens and their versions, of which none was already outdated when it was asked for."""
        current = await self.versions.current()
        if current and engine.controls and self._held.get(engine) != current.weights.label:
            async with self._catching_up[engine]:
                if self._held.get(engine) != current.weights.label:
                    with suppress(EngineRejected):  # without control routes, only replies tell
                        self._held[engine] = await self.publisher.catch_up(engine.controls)
        part = await engine.generate(request)
        numbers = [await self.versions.number_of(span.label) for span in part.labels]
        if numbers:
            self._held[engine] = part.labels[-1].label
            if min(numbers) < (current.number if current and engine.controls else 0):
                return Generation.nothing(), []
        return part, numbers

    async def _describe(self, engine: Engine) -> Capabilities:
        if engine.controls and await self._label(engine) == INVALID:  # a publish was cut short
            with suppress(EngineFault):
                await self.publisher.catch_up(engine.controls)
        return await engine.describe()

    async def _label(self, engine: Engine) -> str:
        with suppress(EngineRejected):
            if engine.controls:
                return await engine.controls.label()
        return self._held.get(engine, "")


@asynccontextmanager
async def open_policy(
    name: str, model: ChatModel, engines: Replicas[Engine], database: Database
) -> AsyncIterator[Policy]:
    with database.signals.subscribe(WEIGHTS) as announced:
        policy = Policy(model, engines, Versions(name, database, announced), database)
        await policy.connect()
        yield policy


@lru_cache(256)
def _renderer(model: ChatModel, key: bytes) -> Renderer:
    arguments = tuple[list[ToolSchema], str, dict[str, Any]]
    return Renderer(model, *msgspec.json.decode(key, type=arguments))
