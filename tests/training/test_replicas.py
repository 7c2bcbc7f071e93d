import asyncio
from collections import Counter

from rollout.engines.replicas import Replicas
from tests.support.engine import bash, in_order
from tests.support.models import tokenizer_of
from tests.support.service import assert_exact
from tests.support.training import number_of, tasks
from tests.support.weights import UpdatableEngine, assert_true_versions


def test_each_group_stays_on_one_replica(deploy, engine, second_engine):
    engine.script = second_engine.script = in_order(bash("true"), "Done.")
    episodes = deploy(engine=f"{engine.url},{second_engine.url}").play(tasks(4), samples=2)
    here, there = ({number_of(asked) for asked in each.log} for each in (engine, second_engine))
    assert (len(here), len(there), here & there) == (2, 2, set())
    assert_exact(episodes, engine, second_engine)


def test_a_dead_replica_costs_no_attempt_and_does_not_stop_a_publish(deploy, engine, model, save):
    with UpdatableEngine(tokenizer_of(model)) as doomed:
        deployment = deploy(engine=f"{engine.url},{doomed.url}", max_attempts=1)
    deployment.client.publish(save())
    episodes = deployment.play(tasks(4))
    assert [each.status for each in episodes] == ["completed"] * 4
    assert_true_versions(episodes, {1: "v1"})


async def test_new_groups_avoid_an_overloaded_replica():
    replicas, served, done = Replicas(["a", "b"], 0), Counter(), asyncio.Event()

    async def request(engine):
        served[engine] += 1
        await done.wait()

    calls = [asyncio.create_task(replicas.call(2 * group, request)) for group in range(100)]
    await asyncio.sleep(0)
    done.set()
    await asyncio.gather(*calls)
    assert min(served.values()) >= 40
