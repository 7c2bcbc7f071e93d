"""Reads segments and tool calls from logs, without the turns' text."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from sqlalchemy import ARRAY, BigInteger, any_, bindparam, select

from rollout.records.extras import NO_EXTRAS, Extras
from rollout.records.log import Span, ToolResult, in_order
from rollout.records.paths import Path, paths_of
from rollout.records.segment import Segment
from rollout.store import codec
from rollout.store.codec import PackedTurn
from rollout.store.database import Connection
from rollout.store.schema.episodes import log

WANTED = log.c.attempt_id == any_(bindparam("ids", type_=ARRAY(BigInteger)))
TURNS = select(log.c.attempt_id, log.c.arrays).where(WANTED, log.c.part == 0)
RESULTS = select(log.c.attempt_id, log.c.body).where(WANTED, log.c.part > 0)


async def read_packed(
    connection: Connection, attempt_ids: Collection[int]
) -> defaultdict[int, list[PackedTurn]]:
    """By attempt, in no order."""
    turns = defaultdict(list)
    rows = await connection.execute(TURNS, {"ids": list(attempt_ids)})
    for attempt_id, arrays in rows.all():
        turns[attempt_id].append(codec.packed_turn(arrays))
    return turns


async def read_tool_calls(
    connection: Connection, attempt_ids: Collection[int]
) -> defaultdict[int, list[ToolResult]]:
    """By attempt, in the order that they began."""
    results = defaultdict(list)
    rows = await connection.execute(RESULTS, {"ids": list(attempt_ids)})
    for attempt_id, body in rows.all():
        results[attempt_id].append(codec.tool_result(body))
    return defaultdict(list, {attempt_id: in_order(own) for attempt_id, own in results.items()})


def segments_of(turns: Iterable[PackedTurn]) -> list[Segment]:
    return [_join(path) for path in paths_of(turns)]


def _join(path: Path[PackedTurn]) -> Segment:
    turns = [turn.as_context() for turn in path.turns[: path.shared]] + path.turns[path.shared :]
    spans, end = [], 0
    for turn in turns:
        end += len(turn.low) // 2
        start = end - turn.sampled_tokens
        for first, last, version in turn.versions:
            spans.append(Span(start + first, start + last, version))
    tokens, logprobs = codec.arrays_of(turns)
    extras = NO_EXTRAS
    if turns[0].extras:
        extras = Extras.join([Extras.decode(turn.extras) for turn in turns])
    return Segment(turns[0].agent, path.reason, tokens, spans, logprobs, extras)
