"""Writing and reading logs. Appends from all episodes share commits, and each is fenced."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import select

from rollout.records.errors import LeaseLost
from rollout.records.log import Log, ToolResult, Turn
from rollout.store import codec
from rollout.store.batcher import Batcher, Driver
from rollout.store.database import Connection, Database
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


class _Append(NamedTuple):
    hold: Hold
    attempt_id: int
    row: codec.Row


class LogWriter(Batcher[_Append, bool]):
    """Commits appends in order, and says of each whether its hold was still good."""

    def __init__(self, database: Database) -> None:
        super().__init__(database, _commit)


async def _commit(driver: Driver, appends: list[_Append]) -> list[bool]:
    rows = ((*hold, attempt_id, *row) for hold, attempt_id, row in appends)
    held = {tuple(row) for row in await driver.fetch(APPEND, *zip(*rows, strict=True))}
    return [append.hold in held for append in appends]


class Journal:
    """One attempt's log, in memory and in Postgres."""

    def __init__(self, writer: LogWriter, hold: Hold, attempt_id: int, log: Log) -> None:
        self._writer, self.hold, self.attempt_id, self.log = writer, hold, attempt_id, log

    async def commit(self, entry: Turn | ToolResult) -> None:
        """Return once the entry is durable. Raises `LeaseLost` if the episode has moved on."""
        committed = self._writer.ask(_Append(self.hold, self.attempt_id, codec.encode(entry)))
        self.log.add(entry)
        if not await committed:
            raise LeaseLost("the episode moved on")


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
