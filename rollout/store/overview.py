"""What the console's lists and plots read: tallies and indexes, never all of a run's episodes.

A list comes with one row more than its page holds, if there is a next page.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from sqlalchemy import BigInteger, Double, Integer, Row, Select, cast, func, literal, select

from rollout.store.database import Connection
from rollout.store.runs import Run
from rollout.store.schema.delivery import batches
from rollout.store.schema.episodes import RUNNING, episodes
from rollout.store.schema.runs import TASK_OF_GROUP, groups, runs, tasks
from rollout.store.schema.tallies import (
    ALWAYS_PASSES,
    COUNTS,
    NEVER_PASSES,
    SUMS,
    WORST_FIRST,
    tallies,
)

Rows = Sequence[Any]
Query: TypeAlias = "Select[*tuple[Any, ...]]"

POINTS = 60  # on a plot; beyond that, neighbouring versions share one

_RUNS = select(
    runs, *(func.coalesce(tallies.c[name], 0).label(name) for name in COUNTS + SUMS)
).outerjoin(tallies, (tallies.c.run_id == runs.c.id) & (tallies.c.facet == "run"))


async def paged(connection: Connection, query: Query, page: int, size: int) -> Rows:
    return (await connection.execute(query.offset(page * size).limit(size + 1))).all()


async def list_runs(connection: Connection, name: str, page: int, size: int) -> Rows:
    named = _RUNS.where(runs.c.name.icontains(name, autoescape=True))
    return await paged(connection, named.order_by(runs.c.id.desc()), page, size)


async def total(connection: Connection, run: Run) -> Row[Any]:
    return (await connection.execute(_RUNS.where(runs.c.id == run.id))).one()


async def running(connection: Connection, run: Run) -> int:
    query = select(func.count()).where(episodes.c.run_id == run.id, RUNNING)
    return (await connection.execute(query)).scalar_one()


async def by_version(connection: Connection, run: Run) -> Rows:
    names = ("episodes", "graded", "reward", "sampled_tokens", "attempted", "leaked")
    columns = (cast(tallies.c.key, Integer).label("version"), *tallies.c[names])
    return await _points(connection, _facet(run, "version").with_only_columns(*columns))


async def staleness(connection: Connection, run: Run) -> list[tuple[int, float]]:
    """By the policy's version at the time, how stale the batches were when they were leased."""
    leased = select(batches.c.version, batches.c.staleness, literal(1, BigInteger).label("size"))
    rows = await _points(connection, leased.where(batches.c.run_id == run.id))
    return [(row.version, row.staleness / row.size) for row in rows]


async def commonest_causes(connection: Connection, run: Run) -> Rows:
    worst = (tallies.c.failed.desc(), tallies.c.episodes.desc())
    return (await connection.execute(_facet(run, "cause").order_by(*worst).limit(10))).all()


async def worst_first(connection: Connection, run: Run, facet: str, page: int, size: int) -> Rows:
    query = _facet(run, facet).where(tallies.c.episodes > 0).order_by(*WORST_FIRST)
    return await paged(connection, query, page, size)


async def by_task(connection: Connection, run: Run, passing: str, page: int, size: int) -> Rows:
    query = _facet(run, "task").order_by(tallies.c.key)
    if passing:
        query = query.where(ALWAYS_PASSES if passing == "always" else NEVER_PASSES)
    return await paged(connection, query, page, size)


async def list_episodes(
    connection: Connection, run: Run, filters: Mapping[str, str], task: str, before: int, size: int
) -> Rows:
    """Newest first. `filters` are values of columns; an empty one matches everything."""
    names = ("id", "group_id", "status", "verdict", "reward", "newest_version", "turns")
    query = (
        select(*episodes.c[names], episodes.c.sampled_tokens, groups.c.task_id)
        .join(groups)
        .where(episodes.c.run_id == run.id, episodes.c.tallied)
        .where(*(episodes.c[name] == value for name, value in filters.items() if value))
    )
    if task:
        query = query.join(tasks, TASK_OF_GROUP)
        query = query.where(tasks.c.run_id == run.id, tasks.c.task_id == task)
    if before:
        query = query.where(episodes.c.id < before)
    return await paged(connection, query.order_by(episodes.c.id.desc()), 0, size)


def _facet(run: Run, facet: str) -> Query:
    return select(tallies).where(tallies.c.run_id == run.id, tallies.c.facet == facet)


async def _points(connection: Connection, query: Query) -> Rows:
    """Sums of the columns after the first, which is `version`, over at most `POINTS` ranges."""
    rows = query.cte()
    version, *measures = rows.c
    width = select((func.max(version) - func.min(version)) // POINTS + 1).scalar_subquery()
    sums = (cast(func.sum(each), Double).label(each.name) for each in measures)
    grouped = select(func.max(version).label("version"), *sums).group_by(version // width)
    return (await connection.execute(grouped.order_by(func.max(version)))).all()
