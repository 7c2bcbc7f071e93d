"""A process's view of a policy's versions. Postgres holds them, and announces each new one."""

import asyncio
import time

from rollout.records.weights import INVALID, UPDATING, Version
from rollout.store import policies
from rollout.store.database import Database
from rollout.store.signals import POLL_SECONDS, Waiter


class Versions:
    def __init__(self, policy: str, database: Database, announced: Waiter) -> None:
        self.policy, self._database, self._announced = policy, database, announced
        self._current: Version | None = None
        self._numbers: dict[str, int] = {}
        self._read_at = 0.0
        self._reading = asyncio.Lock()  # so that a thousand replies make one query

    def forget(self) -> None:
        self._announced.set()

    async def current(self) -> Version | None:
        """None until some engine has named its weights."""
        async with self._reading:
            if self._announced.is_set() or time.monotonic() > self._read_at + POLL_SECONDS:
                self._announced.clear()
                newest = await self._database.transact(policies.current, self.policy)
                if newest != self._current:
                    self._numbers.clear()  # a label can come back as a later version
                self._current, self._read_at = newest, time.monotonic()
        return self._current

    async def number_of(self, label: str) -> int:
        """A new label becomes the next version. Weights that are no version have -1."""
        if label in (INVALID, UPDATING):
            return -1
        if label not in self._numbers:
            async with self._reading:
                if label not in self._numbers:
                    found = await self._database.transact(policies.version_of, self.policy, label)
                    self._numbers[label] = found.number
                    self.forget()
        return self._numbers[label]
