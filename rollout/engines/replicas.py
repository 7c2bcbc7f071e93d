"""Several engines with one model. A group stays on one of them, where its prefix is cached."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from rollout.records.errors import EngineFault

E = TypeVar("E")
T = TypeVar("T")

log = logging.getLogger(__name__)

REST_SECONDS = 5  # for which a replica that failed is given no work
REMEMBERED_GROUPS = 1 << 16
SLACK = 4  # requests by which a replica may exceed its share before new groups avoid it


@dataclass(slots=True, eq=False)
class _Replica(Generic[E]):
    engine: E
    requests: int = 0
    rests_until: float = 0


class Replicas(Generic[E]):
    def __init__(self, engines: Sequence[E], patience: float) -> None:
        self.engines, self._patience = engines, patience
        self._replicas = [_Replica(engine) for engine in engines]
        self._homes: OrderedDict[int, _Replica[E]] = OrderedDict()

    async def call(self, group: int, request: Callable[[E], Awaitable[T]]) -> T:
        """Make a request of the group's replica. If that one fails, the group moves."""
        if len(self.engines) == 1:
            return await request(self.engines[0])
        deadline = None
        while True:
            replica = self._home(group)
            replica.requests += 1
            try:
                return await request(replica.engine)
            except EngineFault as fault:
                now = time.monotonic()
                if replica.rests_until < now:
                    log.warning("moving work off a replica: %s", fault)
                replica.rests_until = now + REST_SECONDS
                if now > (deadline := deadline or now + self._patience):
                    raise
            finally:
                replica.requests -= 1
            if not self._available():
                await asyncio.sleep(0.5)

    async def each(self, request: Callable[[E], Awaitable[T]]) -> dict[E, T]:
        """The answers of the replicas that can be reached. Raises if none can."""
        results = await asyncio.gather(*map(request, self.engines), return_exceptions=True)
        answers: dict[E, T] = {}
        for engine, result in zip(self.engines, results, strict=True):
            if not isinstance(result, BaseException):
                answers[engine] = result
            elif isinstance(result, EngineFault):
                fault = result
            else:
                raise result
        if not answers:
            raise fault
        return answers

    def _home(self, group: int) -> _Replica[E]:
        available = self._available() or [min(self._replicas, key=lambda each: each.rests_until)]
        home = self._homes.pop(group, None)
        if home is None or home not in available:
            # Workers that share a group choose alike, unless that would overload the replica.
            home = available[group % len(available)]
            idlest = min(available, key=lambda each: each.requests)
            if home.requests > idlest.requests * 1.25 + SLACK:
                home = idlest
        self._homes[group] = home
        if len(self._homes) > REMEMBERED_GROUPS:
            self._homes.popitem(last=False)
        return home

    def _available(self) -> list[_Replica[E]]:
        now = time.monotonic()
        return [each for each in self._replicas if each.rests_until <= now]
