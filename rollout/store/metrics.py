"""The deployment's counters, and the present state of its queues."""

from collections import defaultdict
from collections.abc import Mapping

from sqlalchemy import func, select
from sqlalchemy.dialects.postgresql import insert

from rollout.store.database import Connection
from rollout.store.schema.delivery import READY, units
from rollout.store.schema.episodes import QUEUED, RUNNING, episodes, workers
from rollout.store.schema.metrics import counters
from rollout.store.schema.policies import policy_versions
from rollout.store.schema.runs import runs


async def add(connection: Connection, amounts: Mapping[tuple[str, str], float]) -> None:
    new = insert(counters)
    await connection.execute(
        new.on_conflict_do_update(
            index_elements=["name", "label"], set_={"value": counters.c.value + new.excluded.value}
        ),
        [  # in one order everywhere, so that two workers never deadlock
            {"name": name, "label": label, "value": value}
            for (name, label), value in sorted(amounts.items())
        ],
    )


async def totals(connection: Connection) -> defaultdict[str, dict[str, float]]:
    found: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for name, label, value in await connection.execute(select(counters)):
        found[name][label] = value
    return found


async def gauges(connection: Connection) -> dict[str, dict[str, float]]:
    """Each gauge's values, by run or by policy."""
    by_run = select(runs.c.name, func.count()).group_by(runs.c.id)
    versions = policy_versions.c
    current = select(func.max(versions.version)).where(versions.policy == runs.c.policy)
    lag = current.scalar_subquery() - func.min(units.c.oldest_version)
    alive = (workers.c.expires > func.now()) & (workers.c.slots > 0)
    by_policy = select(workers.c.policy).where(alive).group_by(workers.c.policy)
    queries = {
        "episodes_queued": by_run.join(episodes).where(QUEUED),
        "episodes_running": by_run.join(episodes).where(RUNNING),
        "units_ready": by_run.join(units).where(READY),
        "staleness": by_run.with_only_columns(runs.c.name, lag).join(units).where(READY),
        "workers": by_policy.add_columns(func.count()),
        "worker_slots": by_policy.add_columns(func.sum(workers.c.slots)),
        "policy_version": select(versions.policy, func.max(versions.version)).group_by("policy"),
    }
    return {
        name: {label: value or 0 for label, value in await connection.execute(query)}
        for name, query in queries.items()
    }
