"""Changes the weights on a policy's engines, so that no label ever names other weights.

Every change holds the policy's lock in Postgres. An engine is labelled `INVALID` before its weights
are touched, and gets a version's label only once it holds that version. Replies under `INVALID`
or an outdated label are discarded, and whoever gets one brings the engine up to date.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable

from rollout.engines import Controls
from rollout.engines.checkpoints import can_reload
from rollout.engines.replicas import Replicas
from rollout.records.errors import Conflict, EngineFault, EngineRejected
from rollout.records.weights import INVALID, UPDATING, Version, Weights
from rollout.store import policies
from rollout.store.database import Connection, Database
from rollout.tokens.versions import Versions

log = logging.getLogger(__name__)

ENGINE_ERRORS = (EngineFault, EngineRejected)


class Publisher:
    def __init__(self, engines: Replicas[Controls], versions: Versions, database: Database) -> None:
        self._engines, self._versions, self._database = engines, versions, database
        self._policy = versions.policy

    async def publish(self, weights: Weights, run_id: int | None) -> int:
        """Load the weights on every engine that can be reached. Safe to repeat."""

        async def change(connection: Connection, current: Version) -> Version:
            if current.weights.label == weights.label:
                return current
            await policies.check_publisher(connection, current, run_id)
            held = await self._engines.each(lambda engine: engine.label())
            try:
                await _all(_swap(engine, weights, label) for engine, label in held.items())
                await _all(engine.relabel(weights.label) for engine in held)
            except ENGINE_ERRORS as error:
                await self._undo(held, current)
                raise Conflict(f"version {current.number} stays the policy: {error}") from error
            return await self._resume_as(connection, held, weights, run_id)

        return await self._locked(change)

    async def begin(self, run_id: int | None) -> int:
        """Stop the engines, so that a trainer can push weights into them."""

        async def stop(engine: Controls) -> None:
            await engine.pause()
            await engine.relabel(UPDATING)

        async def change(connection: Connection, current: Version) -> Version:
            await policies.check_publisher(connection, current, run_id)
            await self._engines.each(stop)
            return current

        return await self._locked(change)

    async def end(self, label: str | None, run_id: int | None) -> int:
        """Serve the pushed weights under `label`. Without one, the push failed. Safe to repeat."""

        async def change(connection: Connection, current: Version) -> Version:
            if current.weights.label == label:
                return current
            await policies.check_publisher(connection, current, run_id)
            held = await self._engines.each(lambda engine: engine.label())
            # An engine with another label has restarted, or was away, and so missed the push.
            if not (pushed := [engine for engine in held if held[engine] == UPDATING]):
                raise Conflict("no engine is waiting for weights; begin an update first")
            if not label:
                await self._undo(pushed, current)
                return current
            await _all(engine.pause() for engine in pushed)  # the trainer may have resumed them
            await _all(engine.relabel(label) for engine in pushed)
            return await self._resume_as(connection, pushed, Weights(label), run_id)

        return await self._locked(change)

    async def catch_up(self, engine: Controls) -> str:
        """Give an engine the current weights unless it has them, and return its label."""

        async def change(connection: Connection, current: Version) -> Version:
            label = await engine.label()
            if label == UPDATING:
                return current
            if label != INVALID:
                held = await policies.version_of(connection, self._policy, label)
                if held.number >= current.number:
                    return held
            if not await _restore(engine, current.weights, label):
                raise EngineFault(
                    f"an engine has lost version {current.number} of the policy, and there is no "
                    "unchanged checkpoint to load it from; publish again"
                )
            return current

        label, current = await engine.label(), await self._versions.current()
        if not current or label in (current.weights.label, UPDATING):
            return label
        await self._locked(change)
        return await engine.label()

    async def adopt(self, labels: Iterable[str], run_id: int) -> None:
        """Before a run starts: if the engines went back to older weights, make those current.

        Not if the current weights are of this run or of one that goes on: they are loaded again.
        """

        async def change(connection: Connection, current: Version) -> Version:
            usable = [label for label in labels if label != INVALID]
            if not usable or {current.weights.label, UPDATING} & set(usable):
                return current
            if current.run_id == run_id or await policies.running_publisher(connection, current):
                return current
            return await policies.add(connection, self._policy, Weights(usable[0]))

        await self._locked(change)

    async def _locked(self, change: Callable[[Connection, Version], Awaitable[Version]]) -> int:
        async def transaction() -> Version:
            async with self._database.long_transaction() as connection:
                await policies.lock(connection, self._policy)
                current = await policies.current(connection, self._policy)
                return await change(connection, current or Version(-1, Weights(INVALID)))

        try:
            # A caller that gives up must not leave the engines paused.
            return (await asyncio.shield(transaction())).number
        finally:
            self._versions.forget()

    async def _resume_as(
        self, connection: Connection, engines: Iterable[Controls], new: Weights, run_id: int | None
    ) -> Version:
        # A reply with the new label waits for this commit when it looks up its version.
        version = await policies.add(connection, self._policy, new, run_id)
        try:
            await _all(engine.resume() for engine in engines)
        except EngineFault as fault:  # one that died just now catches up when it is back
            log.warning("an engine did not resume: %s", fault)
        return version

    async def _undo(self, engines: Iterable[Controls], current: Version) -> None:
        try:
            await _all(_restore(engine, current.weights, INVALID) for engine in engines)
        except ENGINE_ERRORS as error:
            log.warning("an engine could not go back to version %d: %s", current.number, error)


async def _swap(engine: Controls, weights: Weights, held: str) -> None:
    await engine.pause()
    await engine.relabel(INVALID)
    await engine.load(weights, replacing=held)


async def _restore(engine: Controls, weights: Weights, held: str) -> bool:
    """Load weights that were published before, if they are still there. Never leaves it paused."""
    try:
        if restorable := await asyncio.to_thread(can_reload, weights):
            await _swap(engine, weights, held)
            await engine.relabel(weights.label)
        elif held == INVALID:
            await engine.relabel(INVALID)
    finally:
        await engine.resume()
    return restorable


async def _all(calls: Iterable[Awaitable[object]]) -> None:
    """Let every call end, and then raise the first error."""
    for result in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
