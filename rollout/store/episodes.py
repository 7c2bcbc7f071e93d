"""Reads episodes that have ended, a page at a time."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

from msgspec import msgpack
from sqlalchemy import Row, select

from rollout.records.conversation import conversations_of
from rollout.records.episode import Episode, Outcome
from rollout.store.database import Connection, Database
from rollout.store.journal import read_logs
from rollout.store.runs import Run
from rollout.store.schema.episodes import episodes
from rollout.store.schema.runs import TASK_OF_GROUP, groups, tasks
from rollout.store.segments import read_packed, read_tool_calls, segments_of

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
                yield _episode(row)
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
            for episode in await database.transact(_read_whole, pending, text):
                yield episode
            pending, tokens = [], 0


async def _read_whole(connection: Connection, rows: list[Row[Any]], text: bool) -> list[Episode]:
    attempts = [row.attempt_id for row in rows]
    turns = await read_packed(connection, attempts)
    if text:
        logs = await read_logs(connection, attempts)
        calls = {attempt: logs[attempt].tool_calls for attempt in attempts}
    else:
        calls = await read_tool_calls(connection, attempts)
    return [
        _episode(
            row,
            segments=segments_of(turns[row.attempt_id]),
            tool_calls=calls[row.attempt_id],
            conversations=conversations_of(logs[row.attempt_id]) if text else [],
        )
        for row in rows
    ]


async def _fetch(connection: Connection, query: Any) -> Sequence[Row[Any]]:
    return (await connection.execute(query)).all()


def _episode(row: Row[Any], **content: Any) -> Episode:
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
        **content,
    )
