"""The wire formats that harnesses speak. Each is a module with the functions of `Dialect`."""

from collections.abc import Iterator
from typing import Any, Protocol

from rollout.gateway.ask import Answer, Ask, Refusal

Json = dict[str, Any]


class Dialect(Protocol):
    def read(self, body: bytes) -> Ask: ...

    def write(self, ask: Ask, answer: Answer) -> Json: ...

    def stream(self, ask: Ask, answer: Answer) -> Iterator[Json | str]:
        """The answer as events. An event's `type`, if it has one, is its name."""

    def error(self, refusal: Refusal) -> Json: ...

    def stream_error(self, refusal: Refusal) -> Json:
        """The event for a refusal that comes after a stream's headers."""
