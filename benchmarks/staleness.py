"""How busy a trainer keeps an engine of fixed capacity, at each `max_staleness`.

The engine has 16 slots, each of which samples 1,000 tokens a second. An episode is one reply, whose
length is log-normal (median 1,000 tokens, sigma 1) up to 16,000. A publish aborts the replies in
flight, and costs no time. A batch is 8 groups of 4, and a training step takes half the time that
the full engine needs to sample one. The busy share is measured from the 3rd batch to the 23rd.
Sandboxes are simulated, and ready in 10 ms as warm ones are.
"""

import asyncio
import math
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import numpy as np

import rollout
from benchmarks.simulated import simulated_pool
from rollout.engines import Capabilities, Generation, Labelled, Request
from rollout.records.settings import Settings
from rollout.server.background import background_service
from tests.support.models import make_model
from tests.support.weights import checkpoint

SLOTS, TOKENS_PER_SECOND = 16, 1000
MEDIAN, SIGMA, LONGEST = 1000, 1, 16_000
GROUPS, SAMPLES, WARM_UP, STEPS = 8, 4, 3, 20
FIRST_ID = 1000  # past the control tokens
STEP_SECONDS = GROUPS * SAMPLES * MEDIAN * math.exp(SIGMA**2 / 2) / TOKENS_PER_SECOND / SLOTS / 2


class SimulatedEngine:
    """Each reply's length depends on its group and its place there, so all runs get the same."""

    def __init__(self) -> None:
        self.controls, self._label = self, "default"
        self.intervals: list[list[float]] = []  # in which a slot was busy
        self._slots, self._begun = asyncio.Semaphore(SLOTS), Counter()
        self._paused, self._serving = asyncio.Event(), asyncio.Event()
        self._serving.set()

    async def describe(self) -> Capabilities:
        return Capabilities(2 * LONGEST, True, self._label)

    async def generate(self, request: Request) -> Generation:
        """A reply is its own countdown, so one that was aborted says how much of it is left."""
        if request.known:
            left = int(request.prompt.array()[-1]) - FIRST_ID
        else:
            self._begun[request.group] += 1
            draw = random.Random(f"{request.group} {self._begun[request.group]}")
            left = min(math.ceil(draw.lognormvariate(math.log(MEDIAN), SIGMA)), LONGEST)
        await self._slots.acquire()
        await self._serving.wait()
        label, count = self._label, left
        self.intervals.append(busy := [time.monotonic(), math.inf])
        with suppress(TimeoutError):
            await asyncio.wait_for(self._paused.wait(), left / TOKENS_PER_SECOND)
            count = min(left, math.ceil((time.monotonic() - busy[0]) * TOKENS_PER_SECOND))
        busy[1] = busy[0] + count / TOKENS_PER_SECOND
        self._slots.release()
        tokens = FIRST_ID + left - 1 - np.arange(count, dtype=np.int32)
        labels, finish = [Labelled(0, count, label)], "stop" if count == left else "abort"
        return Generation(tokens, np.zeros(count, np.float32), labels, finish)

    async def label(self) -> str:
        return self._label

    async def pause(self) -> None:
        self._serving.clear()
        self._paused.set()
        self._paused = asyncio.Event()

    async def load(self, weights, replacing) -> None:
        pass

    async def relabel(self, label: str) -> None:
        self._label = label

    async def resume(self) -> None:
        self._serving.set()


def measure(staleness: int) -> str:
    with tempfile.TemporaryDirectory() as temporary:
        home, engine, formed = Path(temporary), SimulatedEngine(), []
        weights = checkpoint(home / "checkpoints" / "latest", "any")
        settings = Settings(
            model=str(make_model(home / "model")), home=home, concurrency=SLOTS, sandbox_warm=0
        )
        with (
            patch("rollout.runtime.sandboxes.Pool", simulated_pool(0.01)),
            background_service(settings, engine=engine) as service,
            rollout.Client(service.grpc) as client,
        ):
            tasks = [{"id": number, "prompt": "Go.", "roots": []} for number in range(100 * GROUPS)]
            options = {"samples": SAMPLES, "tools": [], "max_tokens": LONGEST}
            run = client.submit(tasks, max_staleness=staleness, **options)
            for batch in islice(run.batches(groups=GROUPS), WARM_UP + STEPS):
                formed.append(time.monotonic())
                time.sleep(STEP_SECONDS)
                batch.ack()
                client.publish(weights)
            discarded = run.accounts().stale
    start, end = formed[WARM_UP - 1], formed[-1]
    busy = sum(max(min(stop, end) - max(begin, start), 0) for begin, stop in engine.intervals)
    share, pace = busy / SLOTS / (end - start), (end - start) / STEPS
    return f"| {staleness} | {share:.0%} | {pace:.1f} | {discarded} |"


if __name__ == "__main__":
    print("| max_staleness | Busy | Seconds a step | Tokens discarded |\n|---|---|---|---|")
    for staleness in [int(each) for each in sys.argv[1:]] or range(9):
        print(measure(staleness), flush=True)
