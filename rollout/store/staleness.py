"""Keeps batches within `max_staleness`: what is too old to deliver, and when to wait instead."""

from collections.abc import Sequence

from sqlalchemy import exists, update

from rollout.store.admission import replay
from rollout.store.database import Connection
from rollout.store.runs import Run
from rollout.store.schema.delivery import FREE, units
from rollout.store.schema.episodes import episodes
from rollout.store.schema.runs import UNFINISHED, groups
from rollout.store.signals import QUEUE, notify


async def drop_stale(connection: Connection, run: Run, oldest_allowed: int) -> None:
    """A run that waits for stragglers means to lose no task, so it plays these again."""
    stale = update(units).where(
        units.c.run_id == run.id, FREE, units.c.oldest_version < oldest_allowed
    )
    dropped = await connection.scalars(
        stale.values(state="stale", batch_id=None).returning(units.c.group_id)
    )
    if group_ids := dropped.all():
        if run.options.stragglers == "wait":
            await replay(connection, group_ids)
        await notify(connection, QUEUE)


async def refresh_unstarted(connection: Connection, run: Run, version: int) -> None:
    """A group that no worker has touched cannot have a token older than this version."""
    started = exists().where(episodes.c.group_id == groups.c.id, episodes.c.fence > 0)
    await connection.execute(
        update(groups)
        .where(groups.c.run_id == run.id, UNFINISHED, groups.c.version < version, ~started)
        .values(version=version)
    )


def strands_a_straggler(chosen: Sequence[int], playing: Sequence[int], oldest_allowed: int) -> bool:
    """Whether to hold a batch back, given the oldest versions of its units and of those to come.

    Later batches, one a version, must have room in time for the groups that this one overtakes.
    It waits only for groups that are being played, so the wait always ends.
    """
    overtaken = sorted(each for each in playing if oldest_allowed <= each < max(chosen))
    return any(
        place >= (version - oldest_allowed) * len(chosen) for place, version in enumerate(overtaken)
    )
