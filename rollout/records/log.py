"""The log of one attempt: its model calls and tool results, which are only ever appended."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rollout.records.extras import NO_EXTRAS, Extras
from rollout.records.message import Message, ToolSchema

Tokens = NDArray[np.int32]
Floats = NDArray[np.float32]
Reason = Literal["start", "compaction", "restart", "fork", "auxiliary"]
Finish = Literal["stop", "length"]

MAIN = "main"


class Span(NamedTuple):
    """A range of tokens that one policy version sampled."""

    start: int
    end: int
    version: int


class HarnessCall(Struct, frozen=True, omit_defaults=True):
    """What a harness asked of a turn, besides its messages and tools."""

    template_kwargs: dict[str, Any] = {}
    stop: tuple[str, ...] = ()
    overridden: tuple[str, ...] = ()  # its settings that the run's replaced, as "name=value"
    idempotency_key: str = ""


class Exchange(Struct, frozen=True, omit_defaults=True):
    """The text and timing of a turn."""

    messages: tuple[Message, ...] = ()  # added since the parent
    reply: Message = Message("assistant")
    finish: Finish = "stop"
    started: float = 0  # Unix time
    seconds: float = 0
    tools: tuple[ToolSchema, ...] = ()  # on a segment's first turn
    harness: HarnessCall | None = None
    counted: tuple[int, int] | None = None  # prompt and reply tokens, as a chat API reported them


@dataclass(frozen=True, slots=True)
class Turn:
    """One model call. A segment is its turns' `context` and `sampled`, joined in order."""

    agent: str
    number: int  # counts the agent's turns from 0
    parent: int | None  # the turn that this one continues
    reason: Reason  # why a new segment starts here, if it does
    context: Tokens  # added since the parent; never trained
    sampled: Tokens  # as the engine returned them, stop token included
    logprobs: Floats  # aligned with `sampled`
    versions: tuple[Span, ...]  # covering `sampled`
    exchange: Exchange
    extras: Extras = NO_EXTRAS

    @property
    def reply_tokens(self) -> int:
        return self.exchange.counted[1] if self.exchange.counted else len(self.sampled)


class ToolResult(Struct, frozen=True, omit_defaults=True):
    agent: str
    turn: int
    index: int  # among the turn's calls
    name: str
    arguments: dict[str, Any]
    output: str  # what the model was shown
    exit_code: int | None = None
    started: float = 0
    seconds: float = 0
    self_reported: bool = False  # by a harness, which ran the call itself


def in_order(results: Iterable[ToolResult]) -> list[ToolResult]:
    """In the order that the calls began."""
    return sorted(results, key=attrgetter("started", "index", "agent", "turn"))


class Log:
    def __init__(self, entries: Iterable[Turn | ToolResult] = ()) -> None:
        self.turns: dict[tuple[str, int], Turn] = {}
        self.results: dict[tuple[str, int, int], ToolResult] = {}
        for entry in entries:
            self.add(entry)

    def add(self, entry: Turn | ToolResult) -> None:
        if isinstance(entry, Turn):
            self.turns[entry.agent, entry.number] = entry
        else:
            self.results[entry.agent, entry.turn, entry.index] = entry

    def conversation(self, turn: Turn) -> list[Message]:
        """The messages of the turn's segment, up to and including its reply."""
        path = [turn]
        while (parent := path[-1].parent) is not None:
            path.append(self.turns[turn.agent, parent])
        return [each for t in reversed(path) for each in (*t.exchange.messages, t.exchange.reply)]

    @property
    def tool_calls(self) -> list[ToolResult]:
        return in_order(self.results.values())

    @property
    def elapsed(self) -> float:
        """Seconds from the first turn's start to the last turn's end."""
        exchanges = [turn.exchange for turn in self.turns.values()]
        start = min((exchange.started for exchange in exchanges), default=0)
        return max((each.started + each.seconds for each in exchanges), default=0) - start
