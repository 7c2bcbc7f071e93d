"""Plays one episode for each request. Requests that arrive together become one run."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

import msgspec

from rollout.client.sync import Client
from rollout.records.episode import Episode
from rollout.records.segment import Segment
from rollout.records.task import Task

GATHER_SECONDS = 0.1

Result = Future[Episode | None]  # None for an episode that was lost to a fault or had leaked


def play_each(
    client: Client, tasks: Sequence[Task], **options: Any
) -> Iterator[tuple[int, Episode]]:
    """Play each task once. Yields those that are fit to train on, by place, as they finish."""
    numbered = [
        task.model_copy(update={"id": f"{n}:{task.id}"[:512]}) for n, task in enumerate(tasks)
    ]
    run = client.submit(numbered, samples=1, epochs=1, max_staleness=None, **options)
    if options.get("evaluation"):
        run.wait()
        for episode in run.episodes():
            if episode.status in ("completed", "truncated") and episode.segments:
                yield _place(episode), episode
        return
    for batch in run.batches():
        batch.ack()
        yield from ((_place(episode), episode) for episode in batch.episodes)


class Player:
    def __init__(self, client: Client) -> None:
        self._client, self._lock = client, threading.Lock()
        self._gathered: dict[bytes, list[tuple[Task, Result]]] = {}  # by options

    def play(self, task: Task, **options: Any) -> Result:
        key, result = msgspec.json.encode(options), Result()
        with self._lock:
            if key not in self._gathered:
                timer = threading.Timer(GATHER_SECONDS, self._run, [key, options])
                timer.daemon = True
                timer.start()
            self._gathered.setdefault(key, []).append((task, result))
        return result

    def _run(self, key: bytes, options: dict[str, Any]) -> None:
        with self._lock:
            tasks, results = zip(*self._gathered.pop(key), strict=True)
        failure = None
        try:
            for place, episode in play_each(self._client, tasks, **options):
                with suppress(InvalidStateError):  # its caller has cancelled it
                    results[place].set_result(episode)
        except Exception as error:
            failure = error
        for result in results:
            with suppress(InvalidStateError):
                result.set_exception(failure) if failure else result.set_result(None)


def prompt_length(segment: Segment) -> int:
    """Trainers split a sequence where its first trained token is."""
    return segment.spans[0].start


def _place(episode: Episode) -> int:
    return int(episode.task_id.partition(":")[0])
