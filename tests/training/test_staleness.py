from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollout.records.errors import InvalidInput
from rollout.store.staleness import strands_a_straggler
from tests.support.service import eventually
from tests.support.training import Slow, task_ids, tasks, versions_of
from tests.support.weights import assert_true_versions


def train(deployment, batch, save):
    batch.ack(step=batch.policy_version)
    deployment.client.publish(save())
    return batch


def with_a_straggler(deployment, save, stragglers):
    """Task 0 is still being played when version 1, the last that may deliver it, is published."""
    deployment.engine.script = slow = Slow(0)
    options = {"max_staleness": 1, "stragglers": stragglers, "max_turns": 2000}
    run = deployment.client.submit(tasks(5), **options)
    batches = run.batches()
    first = next(batches)
    eventually(lambda: slow.begun)
    return run, batches, slow, train(deployment, first, save)


def test_every_token_of_a_synchronous_round_has_its_version(deployment, save):
    run = deployment.client.submit(tasks(5), samples=2, max_staleness=0)
    batches = [train(deployment, batch, save) for batch in run.batches(groups=2)]
    assert [versions_of(batch) for batch in batches] == [{0}, {1}, {2}]
    assert len(deployment.engine.log) == 10
    assert_true_versions(batches[2].episodes, {2: "v2"})


def test_a_trainer_may_take_several_batches_for_one_version(deployment):
    run = deployment.client.submit(tasks(3), max_staleness=0)
    assert task_ids(*run.batches()) == [0, 1, 2]


def test_play_runs_no_further_ahead_than_can_be_delivered(deployment):
    run = deployment.client.submit(tasks(20), max_staleness=2)
    next(run.batches(groups=2))
    eventually(lambda: run.status().completed == 6)
    assert deployment.sql("SELECT count(*) FROM groups")[0]["count"] == 6


def test_the_last_batch_that_may_hold_a_straggler_waits_for_it(deployment, save):
    run, batches, slow, first = with_a_straggler(deployment, save, "wait")
    with ThreadPoolExecutor() as pool:
        pulling = pool.submit(next, batches)
        eventually(lambda: run.status().completed == 2)
        assert not wait([pulling], timeout=0.3).done
        slow.held.clear()
        second = pulling.result()
    assert task_ids(second) == [0]
    rest = [train(deployment, second, save), *(train(deployment, b, save) for b in batches)]
    assert sorted(task_ids(first, *rest)) == [0, 1, 2, 3, 4]
    assert all(batch.policy_version - min(versions_of(batch)) <= 1 for batch in rest)
    assert run.accounts().stale == 0


@pytest.mark.parametrize(("rule", "late", "dropped"), [("drop", 0, 1), ("deliver", 1, 0)])
def test_a_straggler_that_is_not_waited_for_is_reported_by_length(
    deployment, save, rule, late, dropped
):
    run, batches, slow, _ = with_a_straggler(deployment, save, rule)
    assert task_ids(train(deployment, next(batches), save)) != [0]
    slow.held.clear()
    for batch in batches:
        batch.ack()
    accounts = run.accounts()
    short, long = accounts.by_length
    assert (short.delivered, short.late, short.dropped) == (4, 0, 0)
    assert (long.late, long.dropped) == (late, dropped)
    assert accounts.delivered + accounts.stale == run.status().sampled_tokens


def test_a_round_that_a_publish_spoils_is_played_again(deployment, save):
    run = deployment.client.submit(tasks(1), max_staleness=0)
    next(run.batches()).release()
    run.publish(save())
    (batch,) = run.batches()
    assert (task_ids(batch), versions_of(batch)) == ([0], {1})
    assert run.accounts().stale == run.accounts().waiting > 0


def test_options_that_contradict_each_other_are_refused(deployment):
    for options, problem in [
        ({"evaluation": True, "max_staleness": 1}, "no batches"),
        ({"windows": True, "max_staleness": 1}, "cannot be waited for"),
        ({"skip_uniform": True}, "needs several"),
    ]:
        with pytest.raises(InvalidInput, match=problem):
            deployment.client.submit(tasks(1), **options)


@given(st.integers(1, 4), st.integers(0, 4), st.randoms())
def test_waiting_loses_nothing_and_never_deadlocks_in_any_order_of_finishing(size, limit, draw):
    playing, ready = [], []
    for version in range(12):
        playing += [version] * ((limit + 1) * size - len(playing) - len(ready))
        while len(ready) < size or strands_a_straggler(ready[:size], playing, version - limit):
            assert playing
            ready = sorted([*ready, playing.pop(draw.randrange(len(playing)))])
        assert min(ready + playing) >= version - limit
        del ready[:size]
