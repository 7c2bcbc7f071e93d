"""The units that wait for a teacher. A scorer holds one for as long as it renews its claim."""

from collections.abc import Mapping
from datetime import timedelta

from sqlalchemy import func, select, update
from sqlalchemy.dialects.postgresql import insert

from rollout.store import runs
from rollout.store.database import Connection
from rollout.store.runs import Run
from rollout.store.schema.delivery import SCORING, teacher_scores, units
from rollout.store.schema.runs import runs as run_rows
from rollout.store.signals import notify, run_topic
from rollout.store.units import Unit, read_units

CLAIM_SECONDS = 20


async def claim(connection: Connection, policy: str, teacher: str) -> tuple[Run, Unit] | None:
    unclaimed = func.coalesce(units.c.scoring_until, func.now()) <= func.now()
    oldest = (
        select(run_rows, units.c.id.label("unit_id"))
        .join(units, units.c.run_id == run_rows.c.id)
        .where(run_rows.c.policy == policy, run_rows.c.state == "active")
        .where(SCORING, unclaimed, units.c.teacher == teacher)
        .order_by(units.c.id)
        .limit(1)
        .with_for_update(of=units, key_share=True, skip_locked=True)
    )
    if not (row := (await connection.execute(oldest)).first()):
        return None
    await hold(connection, row.unit_id)
    (unit,) = await read_units(connection, units.c.id == row.unit_id)
    return Run.of(row), unit


async def hold(connection: Connection, unit_id: int, seconds: float = CLAIM_SECONDS) -> None:
    until = func.now() + timedelta(seconds=seconds)
    await connection.execute(update(units).where(units.c.id == unit_id).values(scoring_until=until))


async def finish(connection: Connection, run: Run, unit: Unit, scores: Mapping[int, bytes]) -> None:
    """Store the scores, given by episode, and offer the unit."""
    rows = [{"unit_id": unit.id, "episode_id": id, "arrays": data} for id, data in scores.items()]
    await connection.execute(insert(teacher_scores).on_conflict_do_nothing(), rows)
    await connection.execute(
        update(units).where(units.c.id == unit.id, SCORING).values(state="ready")
    )
    await notify(connection, run_topic(run.id))


async def fail(connection: Connection, run: Run, unit: Unit, cause: str) -> None:
    """Try again soon. After too many faults the run halts, and the unit waits for it to resume."""
    counted = update(units).where(units.c.id == unit.id).values(faults=units.c.faults + 1)
    faults = (await connection.execute(counted.returning(units.c.faults))).scalar_one()
    await hold(connection, unit.id, 0.5)
    if faults % run.options.max_attempts == 0:
        await runs.halt(connection, run.id, f"the teacher '{unit.teacher}' keeps failing: {cause}")
