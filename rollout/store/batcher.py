"""One statement for many callers: what arrives during a round trip goes together in the next."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Generic, Self, TypeVar

from rollout.store.database import Connection, Database, patiently

Q = TypeVar("Q")
A = TypeVar("A")

Driver = Any  # an asyncpg connection: SQLAlchemy's layers would cost more than the rest of a turn


class Batcher(Generic[Q, A]):
    """`send` answers its requests in order. It is repeated if Postgres goes away."""

    def __init__(
        self, database: Database, send: Callable[[Driver, list[Q]], Awaitable[list[A]]]
    ) -> None:
        self._database, self._send = database, send
        self._pending: list[tuple[Q, asyncio.Future[A]]] = []
        self._wanted = asyncio.Event()
        self._connection: Connection | None = None

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._send_forever())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        if self._connection:
            await self._connection.close()

    def ask(self, request: Q) -> asyncio.Future[A]:
        """The request is sent even if its caller stops waiting."""
        answer: asyncio.Future[A] = asyncio.get_running_loop().create_future()
        self._pending.append((request, answer))
        self._wanted.set()
        return answer

    async def _send_forever(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            batch, self._pending = self._pending, []
            try:
                answers = await patiently(partial(self._try, [request for request, _ in batch]))
            except Exception as error:
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)
            else:
                for (_, future), answer in zip(batch, answers, strict=True):
                    if not future.done():
                        future.set_result(answer)

    async def _try(self, requests: list[Q]) -> list[A]:
        self._connection = self._connection or await self._database.engine.connect()
        driver = (await self._connection.get_raw_connection()).driver_connection
        try:
            return await self._send(driver, requests)
        except Exception:
            await self._connection.invalidate()
            await self._connection.rollback()
            raise
