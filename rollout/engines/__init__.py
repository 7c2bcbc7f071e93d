"""An engine takes token ids and returns token ids. It never sees text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

from rollout.engines.prompt import Prompt
from rollout.records.errors import InvalidInput
from rollout.records.extras import NO_EXTRAS, Extras
from rollout.records.log import Floats, Tokens
from rollout.records.options import RunOptions
from rollout.records.options.sampling import Sampling
from rollout.records.weights import Weights


@dataclass(frozen=True, slots=True)
class Request:
    prompt: Prompt
    sampling: Sampling
    max_tokens: int  # at most `sampling.max_tokens`
    stop_ids: Sequence[int]
    group: int = 0  # requests of one group go to one replica
    known: int = 0  # tokens of the prompt that an earlier reply of this segment ended with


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
    extras: Extras = NO_EXTRAS

    @staticmethod
    def nothing() -> "Generation":
        """Has the request made again."""
        return Generation(np.empty(0, np.int32), np.empty(0, np.float32), (), "abort")


@dataclass(frozen=True, slots=True)
class Capabilities:
    max_context: int
    processed_logprobs: bool  # whether logprobs take the temperature into account
    label: str  # of the weights that it holds now
    sampling_masks: bool = False  # whether it says which tokens top-k and top-p left

    @staticmethod
    def shared(engines: Sequence["Capabilities"]) -> "Capabilities":
        return Capabilities(
            max_context=min(each.max_context for each in engines),
            processed_logprobs=all(each.processed_logprobs for each in engines),
            label=engines[0].label,
            sampling_masks=all(each.sampling_masks for each in engines),
        )

    def check(self, options: RunOptions) -> None:
        if options.temperature not in (0, 1) and not self.processed_logprobs:
            raise InvalidInput(
                f"at temperature {options.temperature} this engine's raw logprobs are not those of "
                "the sampling distribution; start vLLM with --logprobs-mode processed_logprobs"
            )
        if (options.max_context or 0) > self.max_context:
            raise InvalidInput(
                f"max_context is {options.max_context}, but the engine takes {self.max_context} "
                "tokens; lower it, or raise vLLM's --max-model-len"
            )
        if options.evaluation:
            return
        if options.penalises:
            raise InvalidInput("a trainer cannot undo penalties; they need evaluation=true")
        if options.truncates and not (self.sampling_masks and options.top_k):
            raise InvalidInput(
                "to train on top-k or top-p samples, set top_k and start vLLM with "
                "--return-sampling-mask; or set evaluation=true"
            )


class Controls(Protocol):
    """The steps of a change of weights. Each is tried once."""

    async def label(self) -> str: ...

    async def pause(self) -> None:
        """Abort the replies in flight, hold new requests back and empty the prefix cache."""

    async def load(self, weights: Weights, replacing: str) -> None:
        """`replacing` labels what it holds now. An adapter goes on the initial weights."""

    async def relabel(self, label: str) -> None: ...

    async def resume(self) -> None: ...


class Engine(Protocol):
    """Methods raise `EngineFault` once their own retries are spent, or `EngineRejected`."""

    @property
    def controls(self) -> Controls | None:
        """None for a trainer's own engine, whose weights the trainer changes."""

    async def describe(self) -> Capabilities: ...

    async def generate(self, request: Request) -> Generation: ...

    async def score(self, tokens: Tokens, positions: Sequence[int], temperature: float) -> Floats:
        """The logprob of the token at each position, given the tokens before it."""

    async def uses_float32(self) -> bool:
        """In 16 bits, a logprob depends on how the tokens before it were batched."""


class ModelServer(Engine, Protocol):
    """An engine that the service opens itself, which can also serve a teacher."""

    async def teach(self, tokens: Tokens, positions: Sequence[int], top_k: int) -> Extras:
        """The teacher's arrays for the tokens at the positions, at temperature 1."""
