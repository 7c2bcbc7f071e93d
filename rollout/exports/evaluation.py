"""Mean reward and pass@k, with 95% confidence intervals.

The task is the unit: samples of one task are averaged first, since they are not independent.
Episodes that were lost to a fault, or that leaked, are left out.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import comb, sqrt
from statistics import fmean, variance
from typing import NamedTuple

from rollout.records.episode import Episode

Z = 1.96
PASS = 1.0  # the least reward that counts as a pass


class Estimate(NamedTuple):
    mean: float
    low: float | None
    high: float | None

    def __str__(self) -> str:
        return f"{self.mean:.3f}" + (
            "" if self.low is None else f" [{self.low:.3f}, {self.high:.3f}]"
        )


@dataclass
class TaskScores:
    domain: str = ""
    rewards: list[float] = field(default_factory=list)

    def pass_at(self, k: int) -> float:
        """The chance that k of the samples, drawn at random, include a pass."""
        failures = sum(reward < PASS for reward in self.rewards)
        draws = comb(len(self.rewards), k)
        return (draws - comb(failures, k)) / draws


def scores_of(episodes: Iterable[Episode]) -> dict[str, TaskScores]:
    scores: defaultdict[str, TaskScores] = defaultdict(TaskScores)
    for episode in episodes:
        if episode.reward is not None and episode.audit.verdict != "leaked":
            scores[episode.task_id].domain = episode.domain
            scores[episode.task_id].rewards.append(episode.reward)
    return dict(scores)


def metrics(tasks: Sequence[TaskScores], ks: Iterable[int] = ()) -> dict[str, Estimate]:
    """By default k is 1 and all the samples. A task with fewer than k is left out of pass@k."""
    one = tasks[0].rewards if len(tasks) == 1 else None  # alone, its samples are the units
    found = {"reward": estimate(one or [fmean(task.rewards) for task in tasks])}
    for k in sorted(set(ks) or {1, max(len(task.rewards) for task in tasks)}):
        chances = [task.pass_at(k) for task in tasks if len(task.rewards) >= k]
        if chances:
            units = [float(reward >= PASS) for reward in one] if one and k == 1 else chances
            found[f"pass@{k}"] = estimate(units)
    return found


def difference(pairs: Sequence[tuple[TaskScores, TaskScores]]) -> Estimate:
    """The second run's mean reward less the first's, paired by task."""
    return _normal([fmean(after.rewards) - fmean(before.rewards) for before, after in pairs])


def estimate(values: Sequence[float]) -> Estimate:
    """Wilson's interval for scores from 0 to 1, which holds up at the ends; else the normal one."""
    if not all(0 <= value <= 1 for value in values):
        return _normal(values)
    mean, weight = fmean(values), Z * Z / len(values)
    centre = (mean + weight / 2) / (1 + weight)
    radius = sqrt(weight * mean * (1 - mean) + weight * weight / 4) / (1 + weight)
    return Estimate(mean, max(centre - radius, 0), min(centre + radius, 1))


def _normal(values: Sequence[float]) -> Estimate:
    mean = fmean(values)
    if len(values) < 2:
        return Estimate(mean, None, None)
    radius = Z * sqrt(variance(values) / len(values))
    return Estimate(mean, mean - radius, mean + radius)
