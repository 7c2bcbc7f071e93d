"""Where a run's tokens went. The count reads the whole run, so no page waits long for it."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass

from rollout.store.accounts import FATES, accounts
from rollout.store.database import Database
from rollout.store.runs import Run

SHARE = 0.02  # of the time, at most, goes into counting one run that is being watched
WAIT_SECONDS = 0.1


@dataclass(slots=True)
class _Count:
    tokens: dict[str, int] | None = None
    due: float = 0
    task: asyncio.Task[None] | None = None


class Ledger:
    def __init__(self) -> None:
        self._counts: defaultdict[int, _Count] = defaultdict(_Count)

    async def tokens(self, database: Database, run: Run) -> dict[str, int] | None:
        """The latest count by fate, or None during a run's first."""
        count = self._counts[run.id]
        if time.monotonic() > count.due and (not count.task or count.task.done()):
            count.task = asyncio.create_task(_recount(count, database, run))
            await asyncio.wait([count.task], timeout=WAIT_SECONDS)
        return count.tokens

    async def close(self) -> None:
        tasks = [count.task for count in self._counts.values() if count.task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _recount(count: _Count, database: Database, run: Run) -> None:
    began = time.monotonic()
    counted = await database.transact(accounts, run)
    count.tokens = {fate: getattr(counted, fate) for fate in FATES}
    count.due = began + (time.monotonic() - began) / SHARE
