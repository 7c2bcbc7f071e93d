import asyncio
from collections import Counter
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from rollout.records.log import Log
from rollout.records.options import RunOptions
from rollout.records.settings import Settings
from rollout.records.task import Task
from rollout.server.background import background_service
from rollout.store import codec
from rollout.tokens.collector import Collector
from tests.support.agents import TASK, assignment, spawn, wants_note, working
from tests.support.engine import bash, tool_call
from tests.support.processes import remove_containers
from tests.support.service import assert_exact, eventually, sql


@pytest.mark.parametrize("policy", ["summarize", "elide", "restart", "stages"])
def test_500_turns_stay_exact_and_keep_their_file_and_variable(deployment, policy):
    middle = [
        "Verified.\n" * (turn % 10 == 0) + tool_call("say", text=f"Result {turn}.")
        for turn in range(497)
    ]
    middle[50::90] = [spawn(f"Part {number}.") for number in range(5)]
    first = bash("echo from the first turn > kept.txt") + tool_call("python", code="kept = 6 * 7")
    last = bash("cat kept.txt") + tool_call("code", code="print(kept)")
    deployment.engine.script = working([first, *middle, last, "Done."])
    options = {"tools": ["bash", "python", "code", "say", "spawn_subagent"], "max_turns": 500}
    options |= {"context_policy": policy, "max_context": 3000, "max_tokens": 200, "max_rounds": 99}
    (episode,) = deployment.play(TASK, **options)
    assert (episode.status, episode.answer) == ("completed", "Done.")
    assert [call.output for call in episode.tool_calls[-2:]] == ["from the first turn\n", "42\n"]
    reasons = Counter(each.reason for each in episode.segments if each.agent == "main")
    assert reasons.pop("restart" if policy == "restart" else "compaction") >= 5
    assert reasons == {"start": 1}
    assert len({each.agent for each in episode.segments if each.parent}) == 5
    assert episode.usage.turns >= 505
    assert_exact([episode], deployment.engine)
    assert_replays(deployment, **options)


class Rereading(Collector):
    """Takes only turns that the log holds, and only if they are asked for as they were."""

    turns = 0

    async def sample(self, draft, **limits):
        head = await super().sample(draft, **limits)
        assert head.turn.context.tolist() == draft.context.tolist()
        assert head.turn.parent == (draft.parent and draft.parent.turn.number)
        self.turns += 1
        return head

    def _room(self, *_):
        raise AssertionError("the replay asked for a new turn")


def assert_replays(deployment, **options):
    """Run the agent over its log, less the subagents' reports, so that they replay too."""
    rows = deployment.sql("SELECT agent, turn, part, arrays, body FROM log")
    whole = Log(codec.decode(codec.Row(*row)) for row in rows)
    kept = [each for each in whole.results.values() if each.name != "spawn_subagent"]
    log = Log([*whole.turns.values(), *kept])
    journal = SimpleNamespace(log=log, commit=AsyncMock(side_effect=log.add))
    services, lease = deployment.service.backend.services, SimpleNamespace(task=Task(**TASK))
    collector = Rereading(services.policy, journal, RunOptions(**options))
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        assert runner.run(services.roster.play(lease, None, collector)).answer == "Done."
    assert collector.turns == len(whole.turns)
    assert all(log.results[key].output == each.output for key, each in whole.results.items())


@pytest.mark.docker
def test_another_worker_goes_on_from_the_middle_of_a_summary_and_of_subagents(
    deploy, model, engine, database_url, tmp_path, request
):
    replies = [bash("printf a >>ran"), *[bash("seq 90")] * 5, spawn("b", "b"), bash("cat ran")]
    # Each worker is drained once this many requests in all are held.
    stalls = [(wants_note, 1), (lambda asked: assignment(asked) and asked.turn, 3)]
    work, waiting = working(replies), []

    async def script(asked):
        if stalls and stalls[0][0](asked):
            waiting.append(asked)
            await asyncio.sleep(600)
        return bash("printf b >>ran") if assignment(asked) and not asked.turn else work(asked)

    engine.script = script
    request.addfinalizer(lambda: remove_containers(database_url))
    options = {"tools": ["bash", "spawn_subagent"], "max_context": 2000, "max_tokens": 200}
    run = deploy(work=False).client.submit([TASK], image="local/busybox:1", **options)
    worker = Settings(
        model=str(model),
        engine=engine.url,
        database_url=database_url,
        home=tmp_path,
        drain_seconds=0,
    )
    while stalls:
        with background_service(worker) as service:
            eventually(lambda: len(waiting) == stalls[0][1], 120)
            service.working.get_loop().call_soon_threadsafe(service.drain)
            eventually(service.working.done, 120)
        del stalls[0]
    with background_service(worker):
        run.wait()
    (episode,) = run.episodes()
    assert [tuple(row) for row in sql(database_url, "SELECT fault FROM attempts")] == [(None,)]
    assert episode.tool_calls[-1].output == "abb"
    assert "compaction" in [segment.reason for segment in episode.segments]
    assert_exact([episode], engine)
