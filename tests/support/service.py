"""A running service with a scripted engine, as a test sees it."""

import asyncio
import time
from dataclasses import dataclass

import asyncpg
import numpy as np

from rollout import Client
from rollout.server.service import Service
from tests.support.engine import ScriptedEngine, in_order


def sql(url, query, *arguments):
    async def fetch():
        connection = await asyncpg.connect(url)
        try:
            return await connection.fetch(query, *arguments)
        finally:
            await connection.close()

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(fetch())


def eventually(condition, seconds=30):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


@dataclass
class Deployment:
    service: Service
    client: Client
    engine: ScriptedEngine
    database_url: str

    def play(self, tasks, *replies, **options):
        """Run one task or a list to the end, with these replies, and return the episodes."""
        if replies:
            self.engine.script = in_order(*replies)
        run = self.client.submit([tasks] if isinstance(tasks, dict) else tasks, **options)
        run.wait()
        return list(run.episodes())

    def sql(self, query, *arguments):
        return sql(self.database_url, query, *arguments)


def assert_exact(episodes, *engines):
    """The episodes train each reply in the engines' logs once, after exactly its prompt."""
    assert sorted(trained_in(episodes)) == sorted(sampled_by(*engines))


def trained_in(episodes):
    trained = []
    for segment in (segment for episode in episodes for segment in episode.segments):
        arrays = (segment.token_ids, segment.loss_mask, segment.logprobs, segment.policy_versions)
        assert len({len(array) for array in arrays}) == 1
        untrained = segment.loss_mask == 0
        assert not segment.logprobs[untrained].any()
        assert (segment.policy_versions[untrained] == -1).all()
        assert segment.loss_mask.sum() == sum(end - start for start, end, _ in segment.spans)
        for start, end, _ in segment.spans:
            tokens, logprobs = segment.token_ids[:end], segment.logprobs[start:end]
            trained.append((start, tokens.tobytes(), logprobs.tobytes()))
    return trained


def sampled_by(*engines):
    return [
        (
            len(asked.prompt),
            np.array(asked.prompt + asked.sampled, np.int32).tobytes(),
            np.array(asked.logprobs, np.float32).tobytes(),
        )
        for engine in engines
        for asked in engine.log
        if asked.sampled
    ]
