"""Wake-ups through NOTIFY. They only save time: every waiter also looks again on a timer."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

import asyncpg
from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

CHANNEL = "rollout"
POLL_SECONDS = 1.0
CONNECTION_ERRORS = (
    OSError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)

QUEUE = "queue"  # there may be episodes to claim
LEASES = "leases"  # episodes were taken from their workers


def run_topic(run_id: int) -> str:
    """The run's episodes, units or state changed."""
    return f"run:{run_id}"


async def notify(connection: AsyncConnection, *topics: str) -> None:
    """Wake the topics' waiters, in every process, when this transaction commits."""
    await connection.execute(select(func.pg_notify(CHANNEL, " ".join(topics))))


class Waiter(asyncio.Event):
    async def changed(self, timeout: float = POLL_SECONDS) -> None:
        """Wait until a signal has come since the last call, or the timeout."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self.wait()
        self.clear()


class Signals:
    def __init__(self, connect: Callable[[], Awaitable[Any]]) -> None:
        self._connect = connect
        self._waiters: defaultdict[str, set[Waiter]] = defaultdict(set)

    async def __aenter__(self) -> Self:
        listening = asyncio.Event()
        self._listener = asyncio.create_task(self._listen(listening))
        await listening.wait()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._listener.cancel()
        await asyncio.wait([self._listener])

    @contextmanager
    def subscribe(self, topic: str) -> Iterator[Waiter]:
        waiter = Waiter()
        self._waiters[topic].add(waiter)
        try:
            yield waiter
        finally:
            self._waiters[topic].discard(waiter)

    async def _listen(self, listening: asyncio.Event) -> None:
        closed = asyncio.Event()
        while True:
            with suppress(*CONNECTION_ERRORS):
                connection = await self._connect()
                try:
                    closed.clear()
                    connection.add_termination_listener(lambda _: closed.set())
                    await connection.add_listener(CHANNEL, self._wake)
                    listening.set()
                    await closed.wait()
                finally:
                    connection.terminate()
            await asyncio.sleep(POLL_SECONDS)

    def _wake(self, _connection: object, _pid: int, _channel: str, topics: str) -> None:
        for topic in topics.split():
            for waiter in self._waiters.get(topic, ()):
                waiter.set()
