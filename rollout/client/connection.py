"""A channel to the service, and calls on it that can be ended from any thread."""

import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from rollout.client.channel import open_channel
from rollout.client.status import as_rollout_errors
from rollout.records.errors import Unavailable

T = TypeVar("T")

PATIENCE_SECONDS = 120


class Connection:
    def __init__(
        self, address: str, token: str | None = None, tls_ca: str | Path | None = None
    ) -> None:
        self.address = address
        self.channel = open_channel(address, token, tls_ca)
        self._reached = False

    def call(self, request: Callable[[], T], *, repeatable: bool = True) -> T:
        """Make a call. A server that has answered before is given time to come back."""
        deadline = None
        while True:
            try:
                with as_rollout_errors():
                    reply = request()
            except Unavailable as error:
                deadline = deadline or time.monotonic() + PATIENCE_SECONDS
                if not (repeatable and self._reached) or time.monotonic() > deadline:
                    raise Unavailable(
                        f"cannot reach the service at {self.address}: {error}"
                    ) from None
                time.sleep(0.25)
            else:
                self._reached = True
                return reply


class Stream(Generic[T]):
    """An iterator over streaming calls, which `close` ends even while a thread waits on it."""

    def __init__(self, produce: Callable[[Callable[[Any], Any]], Iterator[T]]) -> None:
        """`produce` passes each call that it starts through the function that it is given."""
        self._calls = calls = _Calls()
        self._items = produce(calls.track)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        try:
            with as_rollout_errors():
                return next(self._items)
        except Exception:
            if self._calls.closed:
                raise StopIteration from None
            raise

    def close(self) -> None:
        self._calls.close()


class _Calls:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._current: Any = None
        self.closed = False

    def track(self, call: Any) -> Any:
        with self._lock:
            self._current = call
            if self.closed:
                call.cancel()
        return call

    def close(self) -> None:
        with self._lock:
            self.closed = True
            if self._current:
                self._current.cancel()
