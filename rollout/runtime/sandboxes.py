"""A worker's pool of sandboxes: warmed from the queue, and rid of what nobody uses."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

from rollout.records.settings import Settings
from rollout.records.task import Task
from rollout.store import sandboxes as queries
from rollout.store.database import Database
from rollout.store.queue import WorkerCard
from rollout.store.signals import QUEUE
from sandboxes.pool import Order, Pool
from sandboxes.spec import Spec

log = logging.getLogger(__name__)

REAP_SECONDS = 15
BUSY_SECONDS = 0.2  # between looks at a queue that is not empty


async def make_pool(settings: Settings, database: Database) -> Pool:
    deployment = await database.transact(queries.deployment_id)
    cache = settings.home / "seals"
    return Pool(settings.sandbox, settings.sandbox_config, deployment=deployment, cache=cache)


async def tend(pool: Pool, database: Database, worker: WorkerCard) -> None:
    """Look after the pool until cancelled. The worker's id must be the pool's `owner`."""
    async with asyncio.TaskGroup() as tasks:
        if pool.config.warm:
            tasks.create_task(_look_ahead(pool, database, worker))
        while True:
            await reap(pool, database)
            await asyncio.sleep(REAP_SECONDS)


async def reap(pool: Pool, database: Database) -> None:
    for handle in await pool.reap(partial(database.transact, queries.in_use)):
        log.info("removing the leftover sandbox %s", handle)


async def _look_ahead(pool: Pool, database: Database, worker: WorkerCard) -> None:
    specs: dict[queries.TaskKey, Spec] = {}
    with database.signals.subscribe(QUEUE) as waiter:
        while True:
            keys, sharing = await database.transact(queries.upcoming, worker, pool.config.warm)
            specs = {key: specs[key] for key in specs.keys() & keys}
            if unknown := set(keys) - specs.keys():
                bodies = await database.transact(queries.task_bodies, unknown)
                specs |= {key: Task.model_validate_json(bodies[key]).sandbox for key in bodies}
            pool.expect(_share((specs[key] for key in keys if key in specs), sharing))
            await asyncio.sleep(BUSY_SECONDS)
            if not keys:
                await waiter.changed()


def _share(specs: Iterable[Spec], workers: int) -> Iterator[Order]:
    """What one worker can expect to claim: of equal specs, one for each `workers` of them."""
    seen: Counter[str] = Counter()
    for spec in specs:
        seen[spec.digest] += 1
        if seen[spec.digest] % workers == 0:
            yield Order(spec)
