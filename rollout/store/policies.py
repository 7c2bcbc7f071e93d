"""The map from the labels that engines give their weights to integer versions."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, func, insert, select

from rollout.records.errors import Conflict
from rollout.records.weights import Version, Weights
from rollout.store import runs
from rollout.store.database import Connection
from rollout.store.schema.policies import policy_versions as versions
from rollout.store.schema.runs import runs as run_rows
from rollout.store.signals import QUEUE, notify

WEIGHTS = "weights"  # the topic on which new versions are announced


async def lock(connection: Connection, policy: str) -> None:
    """Until the transaction ends, no other process changes the policy's versions or engines."""
    await connection.execute(select(func.pg_advisory_xact_lock(func.hashtext(policy))))


async def current(connection: Connection, policy: str) -> Version | None:
    return await _newest(connection, versions.c.policy == policy)


async def current_version(connection: Connection, policy: str) -> int:
    version = await current(connection, policy)
    return version.number if version else 0


async def version_of(connection: Connection, policy: str, label: str) -> Version:
    """A label that has not been seen before becomes the policy's next version."""
    labelled = (versions.c.policy == policy) & (versions.c.label == label)
    if known := await _newest(connection, labelled):
        return known
    await lock(connection, policy)
    return await _newest(connection, labelled) or await add(connection, policy, Weights(label))


async def labels(connection: Connection, policy: str, numbers: Collection[int]) -> dict[int, str]:
    rows = select(versions).where(versions.c.policy == policy, versions.c.version.in_(numbers))
    return {row.version: row.label for row in await connection.execute(rows)}


async def add(
    connection: Connection, policy: str, weights: Weights, run_id: int | None = None
) -> Version:
    """Make the weights the current version. The caller holds the lock."""
    last = await current(connection, policy)
    number = last.number + 1 if last else 0
    await connection.execute(
        insert(versions).values(
            policy=policy,
            version=number,
            label=weights.label,
            folder=weights.folder,
            fingerprint=weights.fingerprint,
            run_id=run_id,
        )
    )
    await notify(connection, WEIGHTS, QUEUE)
    return Version(number, weights, run_id)


async def running_publisher(connection: Connection, version: Version) -> runs.Run | None:
    """The run that published the version, if it has more to play."""
    found = await connection.execute(select(run_rows).where(run_rows.c.id == version.run_id))
    run = runs.Run.of(row) if (row := found.first()) else None
    return run if run and await runs.state(connection, run) in ("running", "halted") else None


async def check_publisher(connection: Connection, version: Version, run_id: int | None) -> None:
    """While a run trains a policy, no other may publish to it."""
    if version.run_id != run_id and (owner := await running_publisher(connection, version)):
        raise Conflict(
            f"the run '{owner.name}' is training this policy; publish through it, or cancel it"
        )


async def _newest(connection: Connection, which: ColumnElement[bool]) -> Version | None:
    newest = select(versions).where(which).order_by(versions.c.version.desc()).limit(1)
    if not (row := (await connection.execute(newest)).first()):
        return None
    return Version(row.version, Weights(row.label, row.folder, row.fingerprint), row.run_id)
