"""Writing and reading logs. Appends from all episodes share commits, and each is fenced."""

import asyncio
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

from sqlalchemy import select

from rollout.records.errors import LeaseLost
from rollout.records.log import Log, ToolResult, Turn
from rollout.store import codec
from rollout.store.database import Connection, Database, patiently
from rollout.store.schema.episodes import log

# The row lock makes a change of hands wait for this commit, so the next holder reads all of it.
APPEND = """
WITH entry AS (
    SELECT * FROM unnest($1::int8[], $2::int8[], $3::int8[], $4::text[], $5::int4[], $6::int2[],
        $7::bytea[], $8::bytea[]) AS entry(id, fence, attempt_id, agent, turn, part, arrays, body)
), held AS (
    SELECT id, fence FROM episodes WHERE id = ANY($1::int8[]) ORDER BY id FOR SHARE
), written AS (
    INSERT INTO log (attempt_id, agent, turn, part, arrays, body)
    SELECT attempt_id, agent, turn, part, arrays, body FROM entry JOIN held USING (id, fence)
    ON CONFLICT DO NOTHING
)
SELECT id, fence FROM held
"""


class Hold(NamedTuple):
    """The right to write to an episode, until its fence is raised."""

    episode_id: int
    fence: int


@dataclass(frozen=True, slots=True)
class _Append:
    hold: Hold
    attempt_id: int
    row: codec.Row
    committed: asyncio.Future[None]


class LogWriter:
    """Commits whatever arrived during the previous commit, in order, as one statement."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._pending: list[_Append] = []
        self._wanted = asyncio.Event()
        self._connection: Connection | None = None

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._commit_forever())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        if self._connection:
            await self._connection.close()

    def enqueue(self, append: _Append) -> None:
        self._pending.append(append)
        self._wanted.set()

    async def _commit_forever(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            appends, self._pending = self._pending, []
            failure: Exception | None = None
            try:
                held = await patiently(partial(self._commit, appends))
            except Exception as error:
                held, failure = set(), error
            for append in appends:
                if append.committed.done():
                    continue
                if append.hold in held:
                    append.committed.set_result(None)
                else:
                    append.committed.set_exception(failure or LeaseLost("the episode moved on"))

    async def _commit(self, appends: list[_Append]) -> set[tuple[int, ...]]:
        # Straight to the driver: SQLAlchemy's layers would cost more than the rest of a turn.
        self._connection = self._connection or await self._database.engine.connect()
        driver: Any = (await self._connection.get_raw_connection()).driver_connection
        rows = ((*append.hold, append.attempt_id, *append.row) for append in appends)
        try:
            return {tuple(row) for row in await driver.fetch(APPEND, *zip(*rows, strict=True))}
        except Exception:
            await self._connection.invalidate()
            await self._connection.rollback()
            raise


class Journal:
    """One attempt's log, in memory and in Postgres."""

    def __init__(self, writer: LogWriter, hold: Hold, attempt_id: int, log: Log) -> None:
        self._writer, self.hold, self.attempt_id, self.log = writer, hold, attempt_id, log

    async def commit(self, entry: Turn | ToolResult) -> None:
        """Return once the entry is durable. Raises `LeaseLost` if the episode has moved on."""
        committed = asyncio.get_running_loop().create_future()
        self._writer.enqueue(_Append(self.hold, self.attempt_id, codec.encode(entry), committed))
        self.log.add(entry)
        await committed


async def read_log(connection: Connection, attempt_id: int) -> Log:
    return (await read_logs(connection, [attempt_id]))[attempt_id]


async def read_logs(connection: Connection, attempt_ids: Collection[int]) -> defaultdict[int, Log]:
    rows = await connection.execute(
        select(log).where(log.c.attempt_id.in_(attempt_ids)).order_by(*log.primary_key)
    )
    logs: defaultdict[int, Log] = defaultdict(Log)
    for attempt_id, *row in rows:
        logs[attempt_id].add(codec.decode(codec.Row(*row)))
    return logs
