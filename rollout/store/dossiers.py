"""All that is stored about one episode that has ended."""

from dataclasses import dataclass, replace

from sqlalchemy import select

from rollout.records.accounts import Recall
from rollout.records.log import Log
from rollout.store import audits, codec
from rollout.store.database import Connection
from rollout.store.runs import Run
from rollout.store.schema.delivery import batches, recalls, units
from rollout.store.schema.episodes import attempts, log
from rollout.store.schema.runs import runs
from rollout.store.units import Unit, read_units


@dataclass(frozen=True, slots=True)
class Dossier:
    run: Run
    episode: audits.Stored
    samples: list[Unit]  # the units that hold some of it, each with that sample alone
    recalls: list[Recall]
    faults: list[str]  # of its attempts


async def read(connection: Connection, episode_id: int) -> Dossier:
    episode = await audits.find(connection, episode_id)
    run = (await connection.execute(select(runs).where(runs.c.id == episode.run_id))).one()
    samples = [
        replace(unit, samples=[sample])
        for unit in await read_units(connection, units.c.group_id == episode.group_id)
        for sample in unit.samples
        if sample.episode_id == episode_id
    ]
    recalled = await connection.execute(
        select(batches.c.id, batches.c.step)
        .join(recalls)
        .where(recalls.c.run_id == run.id, recalls.c.episode_id == episode_id)
    )
    faults = await connection.scalars(
        select(attempts.c.fault)
        .where(attempts.c.episode_id == episode_id, attempts.c.fault.is_not(None))
        .order_by(attempts.c.id)
    )
    return Dossier(
        *(Run.of(run), episode, samples),
        *([Recall(str(episode_id), *row) for row in recalled], list(faults)),
    )


async def read_turns(
    connection: Connection, episode: audits.Stored, agent: str, first: int, last: int
) -> Log:
    """A range of one agent's turns, both ends included, with their tool results."""
    rows = await connection.execute(
        select(*log.c[codec.Row._fields])
        .where(log.c.attempt_id == episode.attempt_id, log.c.agent == agent)
        .where(log.c.turn.between(first, last))
        .order_by(log.c.turn, log.c.part)
    )
    return Log(codec.decode(codec.Row(*row)) for row in rows)
