"""Teachers score finished units beside the rollouts, so a slow one holds no sandbox."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import numpy as np

from rollout.engines import ModelServer
from rollout.engines.opening import open_engines
from rollout.engines.replicas import Replicas
from rollout.records.errors import EngineFault, EngineRejected, InvalidInput
from rollout.records.extras import Extras
from rollout.records.options import RunOptions
from rollout.records.segment import Segment
from rollout.records.settings import Settings
from rollout.store import scoring
from rollout.store.database import Database
from rollout.store.runs import Run
from rollout.store.samples import encode_scores, read_samples
from rollout.store.units import SCORES, Unit
from rollout.tokens.model import token_ids_of
from rollout.tokens.policy import Policy

log = logging.getLogger(__name__)

UNITS_AT_ONCE = 16  # for each teacher


@dataclass(frozen=True, slots=True)
class Teacher:
    engines: Replicas[ModelServer]
    same_vocabulary: bool

    async def score(self, segment: Segment, top_k: int, group: int = 0) -> Extras:
        positions = np.flatnonzero(segment.loss_mask).tolist()
        tokens = segment.token_ids[: positions[-1] + 1]
        return await self.engines.call(group, lambda each: each.teach(tokens, positions, top_k))


class Teachers:
    def __init__(self, named: Mapping[str, Teacher], policy: Policy, database: Database) -> None:
        self._named, self._policy, self._database = named, policy, database

    async def check(self, name: str, options: RunOptions) -> None:
        """Refuse a teacher that could not score this run's tokens."""
        if not (teacher := self._named.get(name)):
            known = ", ".join(self._named) or "none"
            raise InvalidInput(f"there is no teacher '{name}'; the service's teachers are: {known}")
        if not teacher.same_vocabulary:
            raise InvalidInput(f"the teacher '{name}' has another vocabulary than the policy")
        probe = np.arange(100, 108, dtype=np.int32)
        try:
            described = await teacher.engines.each(lambda each: each.describe())
            await teacher.engines.call(
                0, lambda each: each.teach(probe, [7], options.teacher_top_k)
            )
        except (EngineFault, EngineRejected) as error:
            raise InvalidInput(f"the teacher '{name}' cannot score: {error}") from error
        limit = min(each.max_context for each in described.values())
        if limit < (options.max_context or self._policy.capabilities.max_context):
            raise InvalidInput(
                f"the teacher '{name}' reads {limit} tokens; set max_context to that"
            )

    async def run(self) -> None:
        """Score units until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for name in self._named:
                tasks.create_task(self._serve(name, tasks))

    async def _serve(self, name: str, tasks: asyncio.TaskGroup) -> None:
        room = asyncio.Semaphore(UNITS_AT_ONCE)
        with self._database.signals.subscribe(SCORES) as waiter:
            while await room.acquire():
                while not (
                    claimed := await self._database.transact(scoring.claim, self._policy.name, name)
                ):
                    await waiter.changed()
                task = tasks.create_task(self._score(self._named[name], *claimed))
                task.add_done_callback(lambda _: room.release())

    async def _score(self, teacher: Teacher, run: Run, unit: Unit) -> None:
        renewing = asyncio.create_task(self._renew(unit))
        try:
            scores, top_k = {}, run.options.teacher_top_k
            async for episode in read_samples(self._database, run, [unit], tool_calls=False):
                arrays = [await teacher.score(each, top_k, unit.id) for each in episode.segments]
                scores[int(episode.episode_id)] = encode_scores(arrays)
            await self._database.transact(scoring.finish, run, unit, scores)
        except Exception as error:
            expected = isinstance(error, EngineFault | EngineRejected)
            log.warning("teacher %s: %s", unit.teacher, error, exc_info=not expected)
            await self._database.transact(scoring.fail, run, unit, str(error))
        finally:
            renewing.cancel()

    async def _renew(self, unit: Unit) -> None:
        while True:
            await asyncio.sleep(scoring.CLAIM_SECONDS / 4)
            await self._database.transact(scoring.hold, unit.id)


@asynccontextmanager
async def open_teachers(
    settings: Settings, policy: Policy, database: Database
) -> AsyncIterator[Teachers]:
    """The teachers of the settings, scoring for as long as they are open."""
    async with AsyncExitStack() as stack:
        named, patience = {}, settings.engine_patience
        for name, each in settings.teachers.items():
            ids = await asyncio.to_thread(token_ids_of, each.model)
            opening = open_engines(each.model, each, patience, policy.model.vocabulary.decode)
            engines = Replicas(await stack.enter_async_context(opening), patience)
            named[name] = Teacher(
                engines, ids == await asyncio.to_thread(token_ids_of, policy.name)
            )
        teachers = Teachers(named, policy, database)
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        stack.callback(tasks.create_task(teachers.run()).cancel)
        yield teachers
