"""Counts where a run's sampled tokens went."""

from collections import Counter, defaultdict

from sqlalchemy import select

from rollout.records.accounts import Accounts, LengthBand, Recall
from rollout.store import policies
from rollout.store.database import Connection
from rollout.store.runs import Run
from rollout.store.schema.admission import PAUSED
from rollout.store.schema.delivery import batches, recalls, units
from rollout.store.schema.episodes import attempts, episodes
from rollout.store.schema.runs import groups, runs
from rollout.store.segments import read_packed
from rollout.store.units import decode_samples

LOGS_PER_READ = 32
HEADINGS = {"acked": "delivered", "ready": "waiting", "scoring": "waiting"}
FATES = ("delivered", "waiting", "stale", "filtered", "quarantined", "failed", "evaluation")


async def accounts(connection: Connection, run: Run) -> Accounts:
    """This must be its transaction's first query, so that all its counts are of one moment."""
    await connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    tokens: Counter[str] = Counter()
    in_units: Counter[int] = Counter()  # by attempt
    bands: defaultdict[int, Counter[str]] = defaultdict(Counter)
    formed = select(*units.c["state", "late", "samples"]).where(units.c.run_id == run.id)
    for state, late, samples in await connection.execute(formed):
        for sample in decode_samples(samples):
            tokens[HEADINGS.get(state, state)] += sample.tokens
            in_units[sample.attempt_id] += sample.tokens
            if state in ("acked", "stale"):
                band = bands[1 << (sample.tokens - 1).bit_length()]
                band[state] += 1
                band["late"] += late and state == "acked"
    state, paused = (
        await connection.execute(select(runs.c.state, PAUSED).where(runs.c.id == run.id))
    ).one()
    tokens += await _outside_units(connection, run, in_units, cancelled=state == "cancelled")
    return Accounts(
        **{fate: tokens[fate] for fate in FATES},
        by_length=[
            LengthBand(up_to, band["acked"], band["late"], band["stale"])
            for up_to, band in sorted(bands.items())
        ],
        recalled=await recalled(connection, run),
        policy_version=await policies.current_version(connection, run.policy),
        paused=paused,
    )


async def recalled(connection: Connection, run: Run) -> list[Recall]:
    rows = await connection.execute(
        select(recalls.c.episode_id, batches.c.id, batches.c.step)
        .join_from(recalls, batches)
        .where(recalls.c.run_id == run.id)
        .order_by(batches.c.id, recalls.c.episode_id)
    )
    return [Recall(str(episode_id), batch_id, step) for episode_id, batch_id, step in rows]


async def _outside_units(
    connection: Connection, run: Run, in_units: Counter[int], *, cancelled: bool
) -> Counter[str]:
    """The tokens of ended attempts that no unit holds."""
    tokens: Counter[str] = Counter()
    lost = []
    rows = await connection.execute(
        select(
            attempts.c.id,
            groups.c.unfinished,
            *episodes.c["attempt_id", "status", "sampled_tokens"],
        )
        .select_from(attempts.join(episodes).join(groups))
        .where(episodes.c.run_id == run.id)
    )
    for attempt, unfinished, latest, status, sampled in rows:
        if attempt != latest or status in ("failed", "cancelled"):
            lost.append(attempt)
        elif status in ("completed", "truncated"):
            fate = "filtered"
            if run.options.evaluation:
                fate = "evaluation"
            elif unfinished and not run.options.windows:
                fate = "failed" if cancelled else "waiting"
            tokens[fate] += sampled - in_units[attempt]
    for start in range(0, len(lost), LOGS_PER_READ):
        logs = await read_packed(connection, lost[start : start + LOGS_PER_READ])
        for attempt, turns in logs.items():
            tokens["failed"] += sum(turn.sampled_tokens for turn in turns) - in_units[attempt]
    return tokens
