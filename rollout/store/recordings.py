"""Reads and writes recorded tool results. A run never sees two results for one call."""

from typing import NamedTuple

from sqlalchemy import case, false, select
from sqlalchemy.dialects.postgresql import insert

from rollout.store.database import Connection
from rollout.store.schema.recordings import recordings


class Slot(NamedTuple):
    """A call's place in a recording, as one run sees it."""

    name: str
    call: bytes
    run_id: int
    afresh: bool  # whether what other runs recorded is to be replaced


async def find(connection: Connection, slot: Slot) -> bytes | None:
    query = select(recordings.c.output).filter_by(name=slot.name, call=slot.call)
    if slot.afresh:
        query = query.filter_by(run_id=slot.run_id)
    return (await connection.execute(query)).scalar_one_or_none()


async def keep(connection: Connection, slot: Slot, output: bytes) -> bytes:
    """Return the output that stands: this one, or one that another worker kept first."""
    new = insert(recordings).values(
        name=slot.name, call=slot.call, run_id=slot.run_id, output=output
    )
    replaces = recordings.c.run_id != slot.run_id if slot.afresh else false()
    standing = {
        column: case((replaces, new.excluded[column]), else_=recordings.c[column])
        for column in ("run_id", "output", "recorded")
    }
    upsert = new.on_conflict_do_update(index_elements=["name", "call"], set_=standing)
    kept: bytes = (await connection.execute(upsert.returning(recordings.c.output))).scalar_one()
    return kept
