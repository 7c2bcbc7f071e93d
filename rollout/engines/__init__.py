"""An engine takes token ids and returns token ids. It never sees text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from rollout.engines.prompt import Prompt
from rollout.records.log import Floats, Tokens
from rollout.records.options.sampling import Sampling


@dataclass(frozen=True, slots=True)
class Request:
    prompt: Prompt
    sampling: Sampling
    max_tokens: int  # at most `sampling.max_tokens`
    stop_ids: Sequence[int]


class Labelled(NamedTuple):
    """A range of sampled tokens, and the engine's name for the weights that sampled it."""

    start: int
    end: int
    label: str


@dataclass(frozen=True, slots=True)
class Generation:
    tokens: Tokens  # stop token included
    logprobs: Floats  # aligned with `tokens`
    labels: Sequence[Labelled]  # covering `tokens`
    finish: Literal["stop", "length", "abort"]  # after an abort, the reply is to be continued


@dataclass(frozen=True, slots=True)
class Capabilities:
    max_context: int
    processed_logprobs: bool  # whether logprobs take the temperature into account
    label: str  # of the weights that it holds now


class Engine(Protocol):
    """Methods raise `EngineFault` once their own retries are spent, or `EngineRejected`."""

    async def describe(self) -> Capabilities: ...

    async def generate(self, request: Request) -> Generation: ...

    async def score(self, tokens: Tokens, positions: Sequence[int], temperature: float) -> Floats:
        """The logprob of the token at each position, given the tokens before it."""
