"""Turns tasks into groups of queued episodes, as far ahead as workers and staleness allow."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Insert,
    Integer,
    Select,
    Text,
    cast,
    delete,
    exists,
    func,
    literal,
    or_,
    select,
    true,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from rollout.store import policies
from rollout.store.database import Connection
from rollout.store.runs import Run
from rollout.store.schema.admission import PAUSED, UNADMITTED, backlog, paces
from rollout.store.schema.delivery import FREE, SCORING, units
from rollout.store.schema.episodes import QUEUED, episodes
from rollout.store.schema.runs import UNFINISHED, groups, runs, tasks
from rollout.store.signals import QUEUE, notify

LOOKAHEAD = 1024
MAX_UNPULLED = 4096  # units

# A condition on `runs`: workers should admit its groups and claim its episodes.
PLAYABLE = (
    (runs.c.state == "active")
    & ~PAUSED
    & (UNADMITTED | exists().where(episodes.c.run_id == runs.c.id, QUEUED))
)


async def admit(connection: Connection, run: Run) -> None:
    """Top the run's queue up to `LOOKAHEAD` episodes, once half of them are gone."""
    waiting = select(func.count()).where(episodes.c.run_id == run.id, QUEUED).scalar_subquery()
    cursor = await connection.execute(
        select(runs.c.next_task, runs.c.task_count)
        .where(runs.c.id == run.id, runs.c.state == "active", UNADMITTED, waiting < LOOKAHEAD // 2)
        .with_for_update(key_share=True, skip_locked=True)
    )
    if not (row := cursor.first()):
        return
    if row.next_task < row.task_count:
        await _plan(connection, run, row.next_task, row.task_count)
    version = await policies.current_version(connection, run.policy)
    if (staleness := run.options.max_staleness) is not None:
        room = await _fresh_room(connection, run, version, staleness)
    else:
        room = await _room_ahead_of_trainer(connection, run)
    room = min(room, max(LOOKAHEAD // 2 // run.options.samples, 1))
    while room > 0 and (opened := await _open_groups(connection, run, version, room)):
        room -= opened


async def replay(connection: Connection, group_ids: Collection[int]) -> None:
    """Have the groups' tasks played once more, ahead of the rest."""
    again = select(groups.c.run_id, groups.c.position, literal(-1), groups.c.id, literal(1))
    await connection.execute(_into_backlog(again.where(groups.c.id.in_(group_ids))))


async def set_pace(connection: Connection, /, run: Run, **values: Any) -> None:
    """Set columns of `paces`, and wake the workers if that changes any."""
    differs = (paces.c[name].is_distinct_from(value) for name, value in values.items())
    changed = await connection.execute(
        insert(paces)
        .values(run_id=run.id, **values)
        .on_conflict_do_update(index_elements=["run_id"], set_=values, where=or_(*differs))
    )
    if changed.rowcount:
        await notify(connection, QUEUE)


async def _fresh_room(connection: Connection, run: Run, version: int, staleness: int) -> int:
    """How many more groups can be delivered in time, if each version takes one batch."""
    playing = select(func.count()).where(groups.c.run_id == run.id, UNFINISHED)
    if run.options.stragglers == "drop" and not run.options.windows:
        playing = playing.where(groups.c.version >= version - staleness)
    played = select(func.count()).where(units.c.run_id == run.id, FREE | SCORING)
    batches = staleness + cast(func.coalesce(paces.c.served, -1) < version, Integer)
    room = batches * paces.c.batch_size - playing.scalar_subquery() - played.scalar_subquery()
    return await connection.scalar(select(room).where(paces.c.run_id == run.id)) or 0


async def _room_ahead_of_trainer(connection: Connection, run: Run) -> int:
    """Once a trainer has pulled, a run of many epochs must not outrun it and fill the disk."""
    played = select(func.count()).where(units.c.run_id == run.id, FREE | SCORING).scalar_subquery()
    room = select(func.greatest(MAX_UNPULLED, 4 * paces.c.batch_size) - played)
    found = await connection.scalar(room.where(paces.c.run_id == run.id, paces.c.batch_size > 0))
    return LOOKAHEAD if found is None else found


async def _plan(connection: Connection, run: Run, start: int, end: int) -> None:
    """Put new tasks in the backlog, from the epoch that is under way."""
    under_way = select(func.min(backlog.c.epoch)).where(
        backlog.c.run_id == run.id, backlog.c.epoch >= 0
    )
    epoch = literal(await connection.scalar(under_way) or 0)
    rank = _rank(run, tasks.c.position, epoch)
    new = select(tasks.c.run_id, tasks.c.position, epoch, rank, run.options.epochs - epoch).where(
        tasks.c.run_id == run.id, tasks.c.position.between(start, end - 1)
    )
    await connection.execute(_into_backlog(new))
    await connection.execute(update(runs).where(runs.c.id == run.id).values(next_task=end))


async def _open_groups(connection: Connection, run: Run, version: int, limit: int) -> int:
    """Queue the next groups of the earliest epoch, and count them."""
    mine, order = backlog.c.run_id == run.id, (backlog.c.epoch, backlog.c.rank)
    earliest = select(func.min(backlog.c.epoch)).where(mine).correlate(None).scalar_subquery()
    upcoming = select(backlog.c.id).where(mine, backlog.c.epoch == earliest).order_by(*order)
    if not (ids := (await connection.scalars(upcoming.limit(limit))).all()):
        return 0
    chosen, samples = backlog.c.id.in_(ids), run.options.samples
    new = (
        select(
            tasks.c.run_id, tasks.c.position, tasks.c.task_id, literal(samples), literal(version)
        )
        .join(backlog, chosen & (backlog.c.position == tasks.c.position))
        .where(tasks.c.run_id == run.id)
        .order_by(*order)
    )
    opened = (
        insert(groups)
        .from_select(["run_id", "position", "task_id", "unfinished", "version"], new)
        .returning(groups.c.run_id, groups.c.id)
        .cte()
    )
    copies = func.generate_series(1, samples).table_valued("sample")
    members = select(opened).join(copies, true()).order_by(opened.c.id)
    await connection.execute(insert(episodes).from_select(["run_id", "group_id"], members))
    await connection.execute(delete(backlog).where(chosen, backlog.c.plays == 1))
    epoch = backlog.c.epoch + 1
    await connection.execute(
        update(backlog)
        .where(chosen)
        .values(epoch=epoch, rank=_rank(run, backlog.c.position, epoch), plays=backlog.c.plays - 1)
    )
    return len(ids)


def _rank(run: Run, position: ColumnElement[int], epoch: ColumnElement[int]) -> ColumnElement[int]:
    if (seed := run.options.shuffle) is None:
        return position
    key = cast(epoch, Text) + " " + cast(position, Text)
    return func.hashtextextended(key, cast(seed, BigInteger))


def _into_backlog(rows: "Select[*tuple[Any, ...]]") -> Insert:
    return insert(backlog).from_select(["run_id", "position", "epoch", "rank", "plays"], rows)
