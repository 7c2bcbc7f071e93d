"""An attempt's part in the seal: the scan, the proxy, and putting the evidence on record."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from msgspec import structs

from rollout.records.errors import Fault
from rollout.records.protected import protected_content
from rollout.records.task import Task
from rollout.runtime.services import Services
from rollout.store import deltas, seals
from rollout.store.database import Database
from rollout.store.queue import Lease
from sandboxes.delta import Delta, take_files
from sandboxes.errors import SandboxWrecked
from sandboxes.pool import Pool
from sandboxes.sandbox import Sandbox
from sandboxes.seal.proxy import allow
from sandboxes.seal.scan import scan


async def refuse_leaks(sandbox: Sandbox, task: Task, pool: Pool) -> None:
    await scan(sandbox, protected_content(task), pool)


@asynccontextmanager
async def guarded(
    sandbox: Sandbox, task: Task, attempt_id: int, services: Services
) -> AsyncIterator[None]:
    """Surrounds the agent's work, which begins only once the evidence is whole and stored."""
    database = services.database
    if sandbox.evidence.proved:
        await refuse_leaks(sandbox, task, services.sandboxes)
        await database.transact(seals.save, attempt_id, sandbox.evidence)
    elif stored := await database.transact(seals.of_attempt, attempt_id):  # it was taken over
        sandbox.evidence = stored
    else:
        raise Fault("its worker was lost before the seal was on record")
    async with allow(sandbox, sandbox.spec.allowed_hosts) as requests:
        yield
    if requests:
        logged = (*sandbox.evidence.requests, *requests)
        sandbox.evidence = structs.replace(sandbox.evidence, requests=logged)
        await database.transact(seals.save, attempt_id, sandbox.evidence)


async def keep_files(
    sandbox: Sandbox, changes: Delta | None, lease: Lease, attempt_id: int, database: Database
) -> None:
    """Store the agent's changes and the task's artifacts, as far as they can be read."""
    left = {"changes": changes or Delta()}
    if lease.task.artifacts:
        with suppress(SandboxWrecked):
            left["artifacts"] = await take_files(sandbox, lease.task.artifacts)
    if kept := {column: delta for column, delta in left.items() if delta != Delta()}:
        await database.transact(deltas.save, lease.run.id, attempt_id, **kept)
