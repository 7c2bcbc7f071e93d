"""Predictions for SWE-bench's own harness, which takes one patch for each instance."""

from collections import Counter
from collections.abc import Iterable, Iterator

from rollout.client.sync import Run
from rollout.records.episode import Episode
from rollout.records.errors import NotFound


def first_of_each_task(episodes: Iterable[Episode], removed: Counter[str]) -> Iterator[Episode]:
    seen: set[str] = set()
    for episode in episodes:
        if episode.task_id in seen:
            removed["not the first of its task"] += 1
        else:
            seen.add(episode.task_id)
            yield episode


def predictions(run: Run, episodes: Iterable[Episode]) -> Iterator[dict[str, str]]:
    model = run.status().policy
    for episode in episodes:
        try:
            patch = run.client.download(episode.episode_id, "diff").decode(errors="replace")
        except NotFound:  # its sandbox was wrecked, or its grader does not look at files
            patch = ""
        yield {"instance_id": episode.task_id, "model_name_or_path": model, "model_patch": patch}
