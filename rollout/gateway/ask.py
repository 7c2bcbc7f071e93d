"""A harness's model call, its answer and its refusal, in no dialect."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rollout.records.log import Finish
from rollout.records.message import Message, ToolSchema


@dataclass(slots=True)
class Ask:
    messages: list[Message]
    tools: Sequence[ToolSchema] = ()
    template_kwargs: dict[str, Any] = field(default_factory=dict)
    max_tokens: int | None = None
    stop: Sequence[str] = ()
    wishes: dict[str, Any] = field(default_factory=dict)  # settings that are the run's to decide
    after: int | None = None  # a turn whose conversation comes before `messages`
    model: str = ""
    stream: bool = False
    retry: bool = False  # the SDK says that it has sent this before
    idempotency_key: str = ""


@dataclass(frozen=True, slots=True)
class Answer:
    turn: int
    message: Message
    finish: Finish
    stop: str | None  # the harness's stop text that ended the reply
    prompt_tokens: int
    sampled_tokens: int
    created: int  # Unix time


class Refusal(Exception):
    """A request that is not answered. Each dialect has its own shape for it."""

    def __init__(self, message: str, status: int = 400, code: str = "invalid_request") -> None:
        super().__init__(message)
        self.status, self.code = status, code


class Overflow(Refusal):
    def __init__(self, tokens: int, limit: int) -> None:
        # Harnesses and LiteLLM know an overflow by these words.
        super().__init__(
            f"This model's maximum context length is {limit} tokens. "
            f"However, your messages resulted in {tokens} tokens.",
            code="context_length_exceeded",
        )
        self.tokens, self.limit = tokens, limit


def unsupported(what: str) -> Refusal:
    return Refusal(f"{what} cannot be recorded as exact tokens", code="unsupported")
