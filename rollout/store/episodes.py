"""Reads episodes that have ended, a page at a time."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

from msgspec import msgpack
from sqlalchemy import Row, select

from rollout.records.conversation import conversations_of
from rollout.records.episode import Episode, Outcome
from rollout.records.log import Log
from rollout.records.segment import segments_of
from rollout.store.database import Connection, Database
from rollout.store.journal import read_logs
from rollout.store.runs import Run
from rollout.store.schema.episodes import episodes
from rollout.store.schema.runs import TASK_OF_GROUP, groups, tasks

PAGE = 512
TOKENS_PER_READ = 500_000

HEADS = select(
    *episodes.c["id", "group_id", "attempt_id", "outcome", "context_tokens", "sampled_tokens"],
    groups.c.task_id,
    select(tasks.c.domain).where(TASK_OF_GROUP).label("domain"),
).join(groups)
_outcome = msgpack.Decoder(Outcome).decode


async def of_run(
    database: Database, run: Run, *, heads_only: bool = False, text: bool = False
) -> AsyncIterator[Episode]:
    ended = HEADS.where(episodes.c.run_id == run.id, episodes.c.outcome.is_not(None))
    after = 0
    while rows := await database.transact(
        _fetch, ended.where(episodes.c.id > after).order_by(episodes.c.id).limit(PAGE)
    ):
        after = rows[-1].id
        if heads_only:
            for row in rows:
                yield _episode(row, Log())
        else:
            async for episode in _with_logs(database, rows, text):
                yield episode


async def _with_logs(
    database: Database, rows: Sequence[Row[Any]], text: bool
) -> AsyncIterator[Episode]:
    pending, tokens = [], 0
    for row in rows:
        pending.append(row)
        tokens += row.context_tokens + row.sampled_tokens
        if tokens >= TOKENS_PER_READ or row is rows[-1]:
            attempt_ids = [each.attempt_id for each in pending]
            logs = await database.transact(read_logs, attempt_ids, exchanges=text)
            for each in pending:
                yield _episode(each, logs[each.attempt_id], text)
            pending, tokens = [], 0


async def _fetch(connection: Connection, query: Any) -> Sequence[Row[Any]]:
    return (await connection.execute(query)).all()


def _episode(row: Row[Any], log: Log, text: bool = False) -> Episode:
    outcome = _outcome(row.outcome)
    return Episode(
        episode_id=str(row.id),
        task_id=row.task_id,
        group_id=str(row.group_id),
        status=outcome.ending.status,
        reward=outcome.grade.reward,
        answer=outcome.ending.answer,
        cause=outcome.ending.cause,
        overridden=outcome.ending.overridden,
        domain=row.domain,
        usage=outcome.usage,
        audit=outcome.audit,
        segments=segments_of(log.turns.values()),
        tool_calls=log.tool_calls,
        conversations=conversations_of(log) if text else [],
    )
