"""Reward windows. Each is a unit of its own, offered while its episode goes on."""

from sqlalchemy import func, insert, select

from rollout.records.audit import Verdict
from rollout.records.errors import LeaseLost
from rollout.records.log import MAIN
from rollout.records.unit import Sample, Window
from rollout.store.database import Connection
from rollout.store.journal import Journal
from rollout.store.queue import Lease
from rollout.store.schema.episodes import episodes
from rollout.store.schema.experiments import experiments
from rollout.store.signals import notify, run_topic
from rollout.store.units import add_unit, fate_of, quarantine


async def previous_score(connection: Connection, attempt_id: int) -> float | None:
    score: float | None = await connection.scalar(
        select(experiments.c.score)
        .where(experiments.c.attempt_id == attempt_id, experiments.c.score.is_not(None))
        .order_by(experiments.c.turn.desc())
        .limit(1)
    )
    return score


async def close(
    connection: Connection,
    lease: Lease,
    journal: Journal,
    *,
    turn: int,
    score: float | None,
    reward: float,
    verdict: Verdict,
) -> None:
    """Offer the main agent's turns since the last window. A turn closes at most one."""
    run, (episode_id, fence), attempt_id = lease.run, lease.hold, journal.attempt_id
    held = select(episodes.c.id).where(episodes.c.id == episode_id, episodes.c.fence == fence)
    if not await connection.scalar(held.with_for_update(read=True)):
        raise LeaseLost(f"episode {episode_id} has moved on")
    after_last = select(func.max(experiments.c.turn) + 1).where(
        experiments.c.attempt_id == attempt_id
    )
    if (first := await connection.scalar(after_last) or 0) > turn:
        return
    await connection.execute(
        insert(experiments).values(attempt_id=attempt_id, turn=turn, score=score, reward=reward)
    )
    turns = [journal.log.turns[MAIN, number] for number in range(first, turn + 1)]
    spans = [span for each in turns for span in each.versions if run.options.trains(MAIN)]
    oldest = min((span.version for span in spans), default=None)
    tokens = sum(span.end - span.start for span in spans)
    sample = Sample(episode_id, attempt_id, reward, oldest, tokens, Window(first, turn), verdict)
    if verdict == "leaked":
        await quarantine(connection, run.id, episode_id)
    state = fate_of(run, sample, verdict)
    await add_unit(connection, run, lease.group_id, [sample], state, lease.task.teacher)
    await notify(connection, run_topic(run.id))
