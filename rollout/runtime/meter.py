"""Counts what a worker does, and adds it to the deployment's counters now and then."""

from bisect import bisect_left
from collections import defaultdict

from rollout.records.episode import Outcome
from rollout.records.log import Log
from rollout.store import metrics
from rollout.store.database import Database

BOUNDS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600, float("inf"))
BUCKETS = (*map(str, BOUNDS[:-1]), "+Inf")


class Meter:
    def __init__(self) -> None:
        self._amounts: defaultdict[tuple[str, str], float] = defaultdict(float)

    def count(self, name: str, label: str, amount: float = 1) -> None:
        self._amounts[name, label] += amount

    def observe(self, name: str, seconds: float) -> None:
        self.count(name, BUCKETS[bisect_left(BOUNDS, seconds)])
        self.count(name, "sum", seconds)

    def episode(self, outcome: Outcome, log: Log) -> None:
        usage = outcome.usage
        self.count("episodes_ended", outcome.ending.status)
        self.count("verdicts", outcome.audit.verdict)
        self.count("tokens", "context", usage.context_tokens)
        self.count("tokens", "sampled", usage.sampled_tokens)
        self.observe("sandbox_wait_seconds", usage.sandbox_seconds)
        self.observe("grade_seconds", usage.grade_seconds)
        for turn in log.turns.values():
            self.observe("engine_seconds", turn.exchange.seconds)
        for result in log.results.values():
            self.observe("tool_seconds", result.seconds)

    async def flush(self, database: Database) -> None:
        amounts, self._amounts = self._amounts, defaultdict(float)
        if amounts:
            await database.transact(metrics.add, amounts)
