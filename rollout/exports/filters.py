"""Which episodes an export keeps. Each one that is removed is counted under the first reason."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from math import inf
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from rollout.records.audit import Verdict
from rollout.records.episode import Episode
from rollout.records.validation import Strict


class Filters(Strict):
    min_reward: float | None = None
    """Keep episodes with at least this reward."""
    verdict: list[Verdict] = []
    """Keep only these audit verdicts. By default, all but `leaked`."""
    include_leaked: bool = False
    """Keep quarantined episodes too."""
    min_tool_success: Annotated[float, Field(ge=0, le=1)] | None = None
    """The least share of an episode's tool calls that must have succeeded."""
    min_reasoning: NonNegativeInt | None = None
    """The fewest characters of reasoning in an episode."""
    max_reasoning: NonNegativeInt | None = None
    """The most characters of reasoning in an episode."""
    best_of: PositiveInt | None = None
    """Of each task's episodes that pass the other filters, keep this many: best, then shortest."""

    @property
    def need_text(self) -> bool:
        return self.min_reasoning is not None or self.max_reasoning is not None

    def objection(self, episode: Episode) -> str | None:
        verdict = episode.audit.verdict
        if verdict == "leaked" and not (self.include_leaked or verdict in self.verdict):
            return "quarantined as leaked (--include-leaked keeps them)"
        if self.verdict and verdict not in self.verdict:
            return "--verdict"
        if self.min_reward is not None and _reward(episode) < self.min_reward:
            return "--min-reward"
        if self.min_tool_success and _tool_success(episode) < self.min_tool_success:
            return "--min-tool-success"
        if self.min_reasoning and _reasoning(episode) < self.min_reasoning:
            return "--min-reasoning"
        if self.max_reasoning is not None and _reasoning(episode) > self.max_reasoning:
            return "--max-reasoning"
        return None


def keep(
    read: Callable[[], Iterable[Episode]],
    filters: Filters,
    removed: Counter[str],
    *,
    played_only: bool,
) -> Iterator[Episode]:
    """With `best_of` the episodes are read twice, so that only their ids are held in memory."""

    def objection(episode: Episode) -> str | None:
        unplayed = episode.status in ("failed", "cancelled") or not episode.usage.turns
        return "not played to an end" if played_only and unplayed else filters.objection(episode)

    best = None
    if filters.best_of:
        best = _best((each for each in read() if not objection(each)), filters.best_of)
    for episode in read():
        outdone = best is not None and episode.episode_id not in best
        if why := objection(episode) or (outdone and "--best-of"):
            removed[why] += 1
        else:
            yield episode


def _best(episodes: Iterable[Episode], count: int) -> set[str]:
    by_task = defaultdict(list)
    for episode in episodes:
        rank = (-_reward(episode), episode.status == "failed", episode.usage.sampled_tokens)
        by_task[episode.task_id].append((rank, episode.episode_id))
    return {id for ranked in by_task.values() for _, id in heapq.nsmallest(count, ranked)}


def _reward(episode: Episode) -> float:
    return -inf if episode.reward is None else episode.reward


def _tool_success(episode: Episode) -> float:
    """A call fails with a non-zero exit code or, where it has none, with an error message."""
    failed = [
        call.output.startswith("Error: ") if call.exit_code is None else call.exit_code != 0
        for call in episode.tool_calls
    ]
    return failed.count(False) / len(failed) if failed else 1


def _reasoning(episode: Episode) -> int:
    lines = (line for each in episode.conversations for line in each.lines if line.sampled)
    return sum(len(line.message.reasoning) for line in lines)
