"""Forms units. Every sample goes into one: a unit to deliver, or one that says why not."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import msgpack
from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.dialects.postgresql import insert

from rollout.records.unit import Sample, UnitState
from rollout.store.database import Connection
from rollout.store.runs import Run
from rollout.store.schema.delivery import recalls, units
from rollout.store.schema.episodes import episodes
from rollout.store.schema.runs import TASK_OF_GROUP, groups, tasks
from rollout.store.signals import QUEUE, notify, run_topic

SCORES = "scores"  # the topic of units that wait for a teacher

decode_samples = msgpack.Decoder(list[Sample]).decode


@dataclass(frozen=True, slots=True)
class Unit:
    id: int
    group_id: int
    task_id: str
    domain: str
    teacher: str | None
    samples: list[Sample]
    state: UnitState
    batch_id: int | None


async def serialise(connection: Connection, run_id: int) -> None:
    """One change to a run's deliveries at a time, so two consumers never split a batch."""
    await connection.execute(select(func.pg_advisory_xact_lock(1, run_id)))


async def read_units(connection: Connection, which: ColumnElement[bool]) -> list[Unit]:
    rows = await connection.execute(
        select(units, groups.c.task_id, tasks.c.domain)
        .select_from(units.join(groups).join(tasks, TASK_OF_GROUP))
        .where(which)
        .order_by(units.c.id)
    )
    return [
        Unit(
            *(row.id, row.group_id, row.task_id, row.domain, row.teacher),
            *(decode_samples(row.samples), row.state, row.batch_id),
        )
        for row in rows
    ]


async def close_group(connection: Connection, run: Run, group_id: int, teacher: str | None) -> None:
    """Offer the episodes of a finished group that neither a fault nor a leak has spoiled."""
    rows = await connection.execute(
        select(
            *episodes.c["id", "attempt_id", "reward", "oldest_version", "trained_tokens", "verdict"]
        )
        .where(episodes.c.group_id == group_id, episodes.c.status.in_(["completed", "truncated"]))
        .order_by(episodes.c.id)
    )
    fates: defaultdict[UnitState, list[Sample]] = defaultdict(list)
    for *fields, verdict in rows:
        sample = Sample(*fields)
        if not run.options.windows or run.options.evaluation:
            fates[fate_of(run, sample, verdict)].append(sample)
    rewards = {sample.reward for sample in fates["ready"]}
    if run.options.skip_uniform and len(rewards) == 1 and None not in rewards:
        fates["filtered"] += fates.pop("ready")
    for state, samples in fates.items():
        if samples:
            await add_unit(connection, run, group_id, samples, state, teacher)
    if run.options.max_staleness is not None and not fates["ready"]:
        await notify(connection, QUEUE)  # there is room for another group


def fate_of(run: Run, sample: Sample, verdict: str) -> UnitState:
    if run.options.evaluation:
        return "evaluation"
    if verdict == "leaked":
        return "quarantined"
    return "ready" if sample.tokens else "filtered"


async def add_unit(
    connection: Connection,
    run: Run,
    group_id: int,
    samples: Sequence[Sample],
    state: UnitState,
    teacher: str | None = None,
) -> None:
    if state == "ready" and (teacher := teacher or run.options.teacher):
        state = "scoring"
        await notify(connection, SCORES)
    await connection.execute(
        insert(units).values(
            run_id=run.id, group_id=group_id, state=state, teacher=teacher, **_holding(samples)
        )
    )


async def quarantine(connection: Connection, run_id: int, episode_id: int) -> None:
    """Take a leaked episode out of every unit, and recall it from the batches that had it."""
    await serialise(connection, run_id)
    group_id = select(episodes.c.group_id).where(episodes.c.id == episode_id).scalar_subquery()
    deliverable = units.c.state.in_(["scoring", "ready", "acked"])
    for unit in await read_units(connection, (units.c.group_id == group_id) & deliverable):
        leaked = [each for each in unit.samples if each.episode_id == episode_id]
        rest = [each for each in unit.samples if each.episode_id != episode_id]
        if not leaked:
            continue
        if unit.batch_id:
            recall = {"run_id": run_id, "episode_id": episode_id, "batch_id": unit.batch_id}
            await connection.execute(insert(recalls).values(recall).on_conflict_do_nothing())
        change = _holding(rest) if rest else {"state": "quarantined"}
        await connection.execute(update(units).where(units.c.id == unit.id).values(change))
        if rest:
            apart = {"run_id": run_id, "group_id": unit.group_id, "state": "quarantined"}
            await connection.execute(insert(units).values(apart | _holding(leaked)))
    await notify(connection, QUEUE, run_topic(run_id))


def _holding(samples: Sequence[Sample]) -> dict[str, Any]:
    versions = [each.oldest_version for each in samples if each.oldest_version is not None]
    return {"samples": msgpack.encode(samples), "oldest_version": min(versions, default=None)}
