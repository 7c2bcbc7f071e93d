"""Reads the samples of units as a trainer gets them: the segments to train on, and no others."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from msgspec import msgpack
from sqlalchemy import select

from rollout.records.audit import Audit
from rollout.records.episode import Ending, Episode, Outcome
from rollout.records.extras import Extras
from rollout.records.log import MAIN, ToolResult
from rollout.records.segment import Segment
from rollout.records.unit import Sample, Window
from rollout.store.codec import PackedTurn
from rollout.store.database import Connection, Database
from rollout.store.runs import Run
from rollout.store.schema.delivery import teacher_scores
from rollout.store.schema.episodes import episodes
from rollout.store.segments import read_packed, read_tool_calls, segments_of
from rollout.store.units import Unit

TOKENS_PER_READ = 250_000  # trained ones
SAMPLES_PER_READ = 256
PAGES_AHEAD = 1

_outcome = msgpack.Decoder(Outcome).decode
_scores = msgpack.Decoder(list[dict[str, bytes]]).decode

Page = list[tuple[Unit, Sample]]


@dataclass(frozen=True, slots=True)
class _Stored:
    outcomes: dict[int, bytes]  # by episode
    turns: dict[int, list[PackedTurn]]  # by attempt
    tool_calls: dict[int, list[ToolResult]]  # by attempt
    scores: dict[tuple[int, int], bytes]  # by unit and episode


async def read_samples(
    database: Database, run: Run, units: Sequence[Unit], *, tool_calls: bool
) -> AsyncIterator[Episode]:
    """Postgres reads the next pages while this process decodes one."""
    reads = (
        (page, asyncio.create_task(database.transact(_read, page, tool_calls)))
        for page in _pages(units)
    )
    ahead = deque(islice(reads, PAGES_AHEAD))
    try:
        while ahead:
            page, reading = ahead.popleft()
            ahead.extend(islice(reads, 1))
            stored = await reading
            for unit, sample in page:
                yield _episode(run, unit, sample, stored)
    finally:
        for _, reading in ahead:
            reading.cancel()


def encode_scores(segments: Sequence[Extras]) -> bytes:
    return msgpack.encode([each.encode() for each in segments])


def _pages(units: Sequence[Unit]) -> Iterator[Page]:
    page: Page = []
    tokens = 0
    for unit in units:
        for sample in unit.samples:
            page.append((unit, sample))
            if (tokens := tokens + sample.tokens) >= TOKENS_PER_READ or len(
                page
            ) >= SAMPLES_PER_READ:
                yield page
                page, tokens = [], 0
    if page:
        yield page


async def _read(connection: Connection, page: Page, tool_calls: bool) -> _Stored:
    ended = [sample.episode_id for _, sample in page if not sample.window]
    outcomes = select(episodes.c.id, episodes.c.outcome).where(episodes.c.id.in_(ended))
    scores = {}
    if taught := {unit.id for unit, _ in page if unit.teacher}:
        wanted = teacher_scores.c.episode_id.in_([sample.episode_id for _, sample in page])
        rows = select(teacher_scores).where(teacher_scores.c.unit_id.in_(taught), wanted)
        scores = {(unit, episode): data for unit, episode, data in await connection.execute(rows)}
    attempts = {sample.attempt_id for _, sample in page}
    return _Stored(
        {row.id: row.outcome for row in await connection.execute(outcomes)},
        await read_packed(connection, attempts),
        await read_tool_calls(connection, attempts) if tool_calls else {},
        scores,
    )


def _episode(run: Run, unit: Unit, sample: Sample, stored: _Stored) -> Episode:
    turns, window, group = stored.turns[sample.attempt_id], sample.window, str(unit.group_id)
    calls = stored.tool_calls.get(sample.attempt_id, [])
    if window:
        turns, group = _in_window(turns, window), f"{group}.{unit.id}"
        calls = [c for c in calls if c.agent == MAIN and window.first <= c.turn <= window.last]
        outcome = Outcome(Ending("completed"), audit=Audit(sample.verdict))
    else:
        outcome = _outcome(stored.outcomes[sample.episode_id])
    segments = [
        each for each in segments_of(turns) if each.spans and run.options.trains(each.agent)
    ]
    if scores := stored.scores.get((unit.id, sample.episode_id)):
        segments = [_scored(*each) for each in zip(segments, _scores(scores), strict=True)]
    return Episode(
        episode_id=str(sample.episode_id),
        task_id=unit.task_id,
        group_id=group,
        domain=unit.domain,
        status=outcome.ending.status,
        reward=sample.reward,
        answer=outcome.ending.answer,
        cause=outcome.ending.cause,
        usage=outcome.usage,
        audit=outcome.audit,
        segments=segments,
        tool_calls=calls,
        window=window.last if window else None,
        teacher=unit.teacher or "",
    )


def _in_window(turns: Sequence[PackedTurn], window: Window) -> list[PackedTurn]:
    """The main agent's turns up to the window's end, with those before it as context."""
    return [
        turn if turn.number >= window.first else turn.as_context()
        for turn in turns
        if turn.agent == MAIN and turn.number <= window.last
    ]


def _scored(segment: Segment, scores: dict[str, bytes]) -> Segment:
    return replace(segment, extras=replace(segment.extras, **Extras.decode(scores).arrays()))
