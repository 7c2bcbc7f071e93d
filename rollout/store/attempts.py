"""An attempt's beginning and end. Every write here is fenced, so an episode ends exactly once."""

from typing import Any

from msgspec import msgpack, structs
from sqlalchemy import func, insert, update

from rollout.records.episode import Ending, Outcome
from rollout.records.errors import LeaseLost
from rollout.records.log import Log
from rollout.store.database import Connection
from rollout.store.journal import Hold
from rollout.store.queue import Lease, release
from rollout.store.runs import Run
from rollout.store.schema.episodes import LIVE, attempts, episodes
from rollout.store.schema.runs import groups, runs
from rollout.store.signals import LEASES, notify, run_topic
from rollout.store.units import close_group, quarantine


async def begin(connection: Connection, hold: Hold, sandbox: str | None, **values: Any) -> int:
    """Start a new attempt in the given sandbox, and return its id."""
    new = insert(attempts).values(episode_id=hold.episode_id, sandbox=sandbox)
    attempt_id: int = (await connection.execute(new.returning(attempts.c.id))).scalar_one()
    await update_held(connection, hold, attempt_id=attempt_id, **values)
    return attempt_id


async def finish(connection: Connection, lease: Lease, outcome: Outcome, log: Log) -> None:
    """End the episode and, if it is its group's last, offer the group to trainers."""
    trained = (turn for turn in log.turns.values() if lease.run.options.trains(turn.agent))
    spans = [span for turn in trained for span in turn.versions]
    versions = [span.version for span in spans]
    await update_held(
        connection,
        lease.hold,
        **_ended(outcome),
        trained_tokens=sum(span.end - span.start for span in spans),
        oldest_version=min(versions, default=None),
        newest_version=max(versions, default=None),
    )
    if outcome.audit.verdict == "leaked":  # some of its windows may be out already
        await quarantine(connection, lease.run.id, lease.hold.episode_id)
    unfinished = await connection.scalar(
        update(groups)
        .where(groups.c.id == lease.group_id)
        .values(unfinished=groups.c.unfinished - 1)
        .returning(groups.c.unfinished)
    )
    if unfinished == 0:
        await close_group(connection, lease.run, lease.group_id, lease.task.teacher)
    await notify(connection, run_topic(lease.run.id))


async def fail(connection: Connection, lease: Lease, cause: str, *, retry: bool) -> bool:
    """Record a fault. The episode is queued for a new attempt, or ends as failed: then True."""
    await update_held(connection, lease.hold, faults=lease.faults + 1)
    latest = (episodes.c.id == lease.hold.episode_id) & (attempts.c.id == episodes.c.attempt_id)
    await connection.execute(update(attempts).where(latest).values(fault=cause.replace("\0", "")))
    await update_held(connection, lease.hold, attempt_id=None, checkpoint=None)
    if retry and lease.faults + 1 < lease.run.options.max_attempts:
        await release(connection, [lease.hold])
        return False
    await finish(connection, lease, Outcome(Ending("failed", cause=cause)), Log())
    return True


async def cancel_run(connection: Connection, run: Run) -> None:
    """End every unfinished episode. Groups that were already whole can still be pulled."""
    await connection.execute(update(runs).where(runs.c.id == run.id).values(state="cancelled"))
    cancelled = _ended(Outcome(Ending("cancelled", cause="the run was cancelled")))
    live = update(episodes).where(episodes.c.run_id == run.id, LIVE)
    await connection.execute(live.values(**cancelled))
    await notify(connection, LEASES, run_topic(run.id))


def _ended(outcome: Outcome) -> dict[str, Any]:
    return {
        "status": outcome.ending.status,
        "reward": outcome.grade.reward,
        "verdict": outcome.audit.verdict,
        "outcome": msgpack.encode(outcome),
        "checkpoint": None,
        "fence": episodes.c.fence + 1,
        "ended": func.now(),
        **structs.asdict(outcome.usage),
    }


async def update_held(connection: Connection, hold: Hold, **values: Any) -> None:
    held = update(episodes).where(episodes.c.id == hold.episode_id, episodes.c.fence == hold.fence)
    if not (await connection.execute(held.values(**values))).rowcount:
        raise LeaseLost(f"episode {hold.episode_id} has moved on")
