"""Connections, transactions that outlive a restart of Postgres, and migrations."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import asyncpg
import sqlalchemy
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import func, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from rollout.records.errors import Unavailable
from rollout.store.signals import CONNECTION_ERRORS, Signals

P = ParamSpec("P")
T = TypeVar("T")
Connection = AsyncConnection

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 600
MIGRATION_LOCK = 0x726F6C6C
# A process that freezes in a transaction loses it, and with it the locks that others wait for.
IDLE_LIMIT, IDLE_SECONDS = "idle_in_transaction_session_timeout", 30
# The driver's internal error comes of using a connection between the server's farewell and its end.
LOST = (OSError, asyncpg.InternalClientError)
DRIVER_ERRORS = (DBAPIError, *CONNECTION_ERRORS)
# Connection exceptions, that limit, rollbacks such as deadlocks, too many connections, shutdowns.
PASSING_STATES = ("08", "25P03", "40", "53300", "57P")


class Database:
    def __init__(self, engine: AsyncEngine, reserve: AsyncEngine, signals: Signals) -> None:
        self.engine, self._reserve, self.signals = engine, reserve, signals

    async def transact(
        self,
        query: Callable[Concatenate[Connection, P], Awaitable[T]],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run `query` in a transaction, again if Postgres goes away.

        A commit whose reply is lost is repeated too, so `query` must be safe to repeat.
        """
        return await patiently(partial(_once, self.engine, query, *args, **kwargs))

    async def urgently(
        self,
        query: Callable[Concatenate[Connection, P], Awaitable[T]],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """`transact`, on connections that a crowd of episodes cannot use up."""
        return await patiently(partial(_once, self._reserve, query, *args, **kwargs))

    @asynccontextmanager
    async def long_transaction(self) -> AsyncIterator[Connection]:
        """A transaction that may wait on something other than Postgres. It is not repeated."""
        try:
            async with self.engine.begin() as connection:
                await connection.exec_driver_sql(f"SET LOCAL {IDLE_LIMIT} = '1h'")
                yield connection
        except DRIVER_ERRORS as error:
            if not _passes(error):
                raise
            raise Unavailable(f"Postgres went away, so try again: {error}") from error


async def _once(
    engine: AsyncEngine, query: Callable[..., Awaitable[T]], /, *args: object, **kwargs: object
) -> T:
    async with engine.begin() as connection:
        return await query(connection, *args, **kwargs)


async def patiently(action: Callable[[], Awaitable[T]]) -> T:
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.02
    while True:
        try:
            return await action()
        except DRIVER_ERRORS as error:
            if not _passes(error):
                raise
            if time.monotonic() > deadline:
                raise Unavailable(f"Postgres has been away for too long: {error}") from error
            log.warning("retrying after a database error: %s", getattr(error, "orig", error))
        await asyncio.sleep(pause := min(pause * 2, 2))


def _passes(error: BaseException) -> bool:
    if isinstance(error, DBAPIError) and error.orig:
        return error.connection_invalidated or _passes(error.orig.__cause__ or error.orig)
    lost = isinstance(error, LOST) or "connection is closed" in str(error)
    return lost or (getattr(error, "sqlstate", None) or "").startswith(PASSING_STATES)


@asynccontextmanager
async def open_database(url: str) -> AsyncIterator[Database]:
    """Connect with a libpq-style URL, and bring the schema up to date."""
    connect = partial(asyncpg.connect, url.replace("+asyncpg://", "://", 1), timeout=10)
    engine, reserve = _pool(connect, 8), _pool(connect, 1)
    try:
        try:
            async with engine.begin() as connection:
                await connection.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
                await connection.run_sync(_migrate)
        except (DBAPIError, asyncpg.PostgresError, OSError, ValueError, CommandError) as error:
            raise Unavailable(f"cannot use the database: {error}") from error
        async with Signals(connect) as signals:
            yield Database(engine, reserve, signals)
    finally:
        await engine.dispose()
        await reserve.dispose()


def _pool(connect: Callable[[], Awaitable[Any]], size: int) -> AsyncEngine:
    async def connect_with_limit() -> Any:
        connection = await connect()
        await connection.execute(f"SET {IDLE_LIMIT} = '{IDLE_SECONDS}s'")
        return connection

    return create_async_engine(
        "postgresql+asyncpg://",
        async_creator=connect_with_limit,
        pool_size=size,
        max_overflow=size,
        pool_timeout=PATIENCE_SECONDS,
        hide_parameters=True,
    )


def alembic_config(connection: sqlalchemy.Connection) -> Config:
    config = Config(attributes={"connection": connection})
    folder = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    return config


def _migrate(connection: sqlalchemy.Connection) -> None:
    command.upgrade(alembic_config(connection), "head")
