"""A policy: a model's engine, its tokenizer and template, and the versions of its weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import msgspec
import numpy as np

from rollout.engines import Capabilities, Engine, Request
from rollout.records.errors import EngineFault, InvalidInput
from rollout.records.log import Finish, Floats, Span, Tokens
from rollout.records.message import ToolSchema
from rollout.records.options import RunOptions
from rollout.store import policies
from rollout.store.database import Database
from rollout.tokens.model import ChatModel
from rollout.tokens.renderer import Renderer

MAX_EMPTY_ABORTS = 100


@dataclass(frozen=True, slots=True)
class Reply:
    tokens: Tokens
    logprobs: Floats  # aligned with `tokens`
    versions: tuple[Span, ...]  # covering `tokens`
    finish: Finish


class Policy:
    def __init__(
        self,
        name: str,
        model: ChatModel,
        engine: Engine,
        capabilities: Capabilities,
        database: Database,
    ) -> None:
        self.name, self.model, self.engine, self.capabilities = name, model, engine, capabilities
        self._database = database
        self._versions: dict[str, int] = {}

    @classmethod
    async def connect(cls, name: str, model: ChatModel, engine: Engine, database: Database) -> Self:
        _renderer(model, msgspec.json.encode(((), "auto", {})))  # refuses an unusable template
        policy = cls(name, model, engine, await engine.describe(), database)
        await policy.version_of(policy.capabilities.label)
        return policy

    def check(self, options: RunOptions) -> None:
        """Refuse options under which this engine's tokens or logprobs would be wrong."""
        if options.temperature not in (0, 1) and not self.capabilities.processed_logprobs:
            raise InvalidInput(
                f"at temperature {options.temperature} this engine's raw logprobs are not those of "
                "the sampling distribution; start vLLM with --logprobs-mode processed_logprobs"
            )
        if (options.max_context or 0) > (limit := self.capabilities.max_context):
            raise InvalidInput(
                f"max_context is {options.max_context}, but the engine takes {limit} tokens; "
                "lower it, or raise vLLM's --max-model-len"
            )

    def renderer(
        self, tools: Sequence[ToolSchema], tool_format: str, variables: Mapping[str, Any]
    ) -> Renderer:
        return _renderer(self.model, msgspec.json.encode((tools, tool_format, variables)))

    async def version_of(self, label: str) -> int:
        if label not in self._versions:
            version = await self._database.transact(policies.version_of, self.name, label)
            self._versions[label] = version
        return self._versions[label]

    async def reply(self, request: Request) -> Reply:
        """Sample a whole reply. One that the engine aborts goes on from the tokens it has."""
        parts, spans, length, empty = [], [], 0, 0
        while True:
            parts.append(part := await self.engine.generate(request))
            for start, end, label in part.labels:
                spans.append(Span(length + start, length + end, await self.version_of(label)))
            length += len(part.tokens)
            left = request.max_tokens - len(part.tokens)
            stopped = len(part.tokens) > 0 and part.tokens[-1] in request.stop_ids
            if part.finish != "abort" or stopped or left <= 0:
                break
            if (empty := 0 if len(part.tokens) else empty + 1) > MAX_EMPTY_ABORTS:
                raise EngineFault("the engine aborts every request")
            request = replace(request, prompt=request.prompt + part.tokens, max_tokens=left)
        return Reply(
            tokens=np.concatenate([each.tokens for each in parts]),
            logprobs=np.concatenate([each.logprobs for each in parts]),
            versions=tuple(spans),
            finish="stop" if stopped or part.finish == "stop" else "length",
        )


@lru_cache(256)
def _renderer(model: ChatModel, key: bytes) -> Renderer:
    arguments = tuple[list[ToolSchema], str, dict[str, Any]]
    return Renderer(model, *msgspec.json.decode(key, type=arguments))
