"""Adds each ended episode to its run's tallies exactly once, after the fact and in bulk.

Workers never touch a tally, so episodes that end together do not wait for each other's commits.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct, json, msgpack, structs
from sqlalchemy import ColumnElement, Row, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from rollout.records.episode import Outcome
from rollout.store.database import Connection
from rollout.store.schema.episodes import episodes
from rollout.store.schema.runs import TASK_OF_GROUP, groups, tasks
from rollout.store.schema.tallies import COUNTS, SUMS, UNTALLIED, findings, tallies

Facet = Literal["run", "version", "task", "image", "rule", "cause"]

BULK = 500
LOCK = 0x74616C6C
PARTICULARS = re.compile(r"\b[0-9a-f]{8,}\b|\b\d{4,}\b")  # ids and ports, which split one cause


class _Imaged(Struct):
    image: str = ""


decode_outcome = msgpack.Decoder(Outcome).decode
_decode_image = json.Decoder(_Imaged).decode


async def catch_up(connection: Connection) -> int:
    """Tally some of the episodes that have ended since the last call, and say how many."""
    waiting = select(episodes.c.id).where(UNTALLIED).order_by(episodes.c.id).limit(BULK)
    if not await connection.scalar(waiting.limit(1)):
        return 0
    await serialise(connection)
    ids = (await connection.scalars(waiting)).all()
    await add(connection, episodes.c.id.in_(ids))
    return len(ids)


async def serialise(connection: Connection) -> None:
    """Whoever adds to the tallies or takes from them holds this until the commit."""
    await connection.execute(select(func.pg_advisory_xact_lock(LOCK)))


async def add(connection: Connection, which: ColumnElement[bool]) -> None:
    rows = await _count(connection, which & UNTALLIED, +1)
    listed = [
        {"episode_id": row.id, "run_id": row.run_id, "key": f.key, "rule": f.rule, "state": f.state}
        for row in rows
        for f in decode_outcome(row.outcome).audit.findings
    ]
    if listed:
        await connection.execute(insert(findings).on_conflict_do_nothing(), listed)


async def remove(connection: Connection, episode_id: int) -> None:
    """Take an episode out before its outcome is changed."""
    await _count(connection, (episodes.c.id == episode_id) & episodes.c.tallied, -1)
    await connection.execute(delete(findings).where(findings.c.episode_id == episode_id))


async def _count(
    connection: Connection, which: ColumnElement[bool], sign: int
) -> Sequence[Row[Any]]:
    marked = (
        update(episodes)
        .where(which, groups.c.id == episodes.c.group_id)
        .values(tallied=sign > 0)
        .returning(
            *episodes.c["id", "run_id", "outcome", "newest_version", "group_id"], groups.c.task_id
        )
    )
    rows = (await connection.execute(marked)).all()
    images = await _images(connection, {row.group_id for row in rows})
    sums: defaultdict[tuple[int, Facet, str], Counter[str]] = defaultdict(Counter)
    for row in rows:
        outcome = decode_outcome(row.outcome)
        measures = _measures(outcome)
        for facet, key in _keys(row, outcome, images[row.group_id]):
            sums[row.run_id, facet, key].update(measures)
    names = COUNTS + SUMS
    grown = {name: tallies.c[name] + insert(tallies).excluded[name] for name in names}
    changes = [
        {"run_id": run_id, "facet": facet, "key": key} | {name: sign * by[name] for name in names}
        for (run_id, facet, key), by in sums.items()
    ]
    if changes:
        upsert = insert(tallies).on_conflict_do_update(tallies.primary_key, set_=grown)
        await connection.execute(upsert, changes)
    return rows


async def _images(connection: Connection, group_ids: set[int]) -> dict[int, str]:
    query = select(groups.c.id, tasks.c.body).join(tasks, TASK_OF_GROUP)
    bodies = await connection.stream(query.where(groups.c.id.in_(group_ids)))
    return {id: _decode_image(body).image[:256] async for id, body in bodies.yield_per(64)}


def _measures(outcome: Outcome) -> dict[str, Any]:
    reward, audit = outcome.grade.reward, outcome.audit
    return structs.asdict(outcome.usage) | {
        "episodes": 1,
        outcome.ending.status: 1,
        audit.verdict: 1,
        "graded": int(reward is not None),
        "passed": int((reward or 0) >= 1),
        "reward": reward or 0,
        "open_findings": sum(each.state == "open" for each in audit.findings),
    }


def _keys(row: Row[Any], outcome: Outcome, image: str) -> Iterator[tuple[Facet, str]]:
    yield "run", ""
    yield "task", row.task_id
    yield "image", image
    if row.newest_version is not None:
        yield "version", str(row.newest_version)
    if cause := outcome.ending.cause.replace("\0", "").partition("\n")[0]:
        yield "cause", PARTICULARS.sub("…", cause)[:160]
    for rule in {each.rule for each in outcome.audit.findings if each.state != "dismissed"}:
        yield "rule", rule
