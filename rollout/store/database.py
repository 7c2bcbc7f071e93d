"""Connections, transactions that outlive a restart of Postgres, and migrations."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import asyncpg
import sqlalchemy
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import func, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from rollout.records.errors import Unavailable
from rollout.store.signals import Signals

P = ParamSpec("P")
T = TypeVar("T")
Connection = AsyncConnection

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 600
MIGRATION_LOCK = 0x726F6C6C
# Connection exceptions, rollbacks such as deadlocks, too many connections, and shutdowns.
PASSING_STATES = ("08", "40", "53300", "57P")


class Database:
    def __init__(self, engine: AsyncEngine, signals: Signals) -> None:
        self.engine, self.signals = engine, signals

    async def transact(
        self,
        query: Callable[Concatenate[Connection, P], Awaitable[T]],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run `query` in a transaction, again if Postgres goes away.

        A commit whose reply is lost is repeated too, so `query` must be safe to repeat.
        """

        async def once() -> T:
            async with self.engine.begin() as connection:
                return await query(connection, *args, **kwargs)

        return await patiently(once)


async def patiently(action: Callable[[], Awaitable[T]]) -> T:
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.02
    while True:
        try:
            return await action()
        except (DBAPIError, asyncpg.PostgresError, asyncpg.InterfaceError, OSError) as error:
            if not _passes(error):
                raise
            if time.monotonic() > deadline:
                raise Unavailable(f"Postgres has been away for too long: {error}") from error
            log.warning("retrying after a database error: %s", getattr(error, "orig", error))
        await asyncio.sleep(pause := min(pause * 2, 2))


def _passes(error: BaseException) -> bool:
    if isinstance(error, DBAPIError) and error.orig:
        return error.connection_invalidated or _passes(error.orig.__cause__ or error.orig)
    lost = isinstance(error, OSError) or "connection is closed" in str(error)
    return lost or (getattr(error, "sqlstate", None) or "").startswith(PASSING_STATES)


@asynccontextmanager
async def open_database(url: str) -> AsyncIterator[Database]:
    """Connect with a libpq-style URL, and bring the schema up to date."""
    connect = partial(asyncpg.connect, url.replace("+asyncpg://", "://", 1), timeout=10)
    engine = create_async_engine(
        "postgresql+asyncpg://",
        async_creator=connect,
        pool_size=8,
        max_overflow=8,
        pool_timeout=PATIENCE_SECONDS,
        hide_parameters=True,
    )
    try:
        try:
            async with engine.begin() as connection:
                await connection.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
                await connection.run_sync(_migrate)
        except (DBAPIError, asyncpg.PostgresError, OSError, ValueError, CommandError) as error:
            raise Unavailable(f"cannot use the database: {error}") from error
        async with Signals(connect) as signals:
            yield Database(engine, signals)
    finally:
        await engine.dispose()


def alembic_config(connection: sqlalchemy.Connection) -> Config:
    config = Config(attributes={"connection": connection})
    folder = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    return config


def _migrate(connection: sqlalchemy.Connection) -> None:
    command.upgrade(alembic_config(connection), "head")
