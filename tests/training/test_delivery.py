import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from rollout import Client
from rollout.records.errors import Conflict
from rollout.records.options import RunOptions
from rollout.records.settings import Settings
from rollout.server.background import background_service
from rollout.store.database import open_database
from rollout.store.units import quarantine
from rollout.v1.batches_pb2 import PullRequest
from tests.support.engine import bash
from tests.support.service import eventually
from tests.support.training import Slow, number_of, task_ids, tasks

YES = {"grader": {"kind": "answer", "answer": "yes"}}


def tokens_of(*batches):
    return sum(s.loss_mask.sum() for batch in batches for e in batch.episodes for s in e.segments)


def test_several_trainers_share_a_run_and_what_a_dead_one_held(deployment):
    run = deployment.client.submit(tasks(8))
    dead = Client(deployment.service.grpc)
    next(dead.run(run.name).batches(groups=2, lease_seconds=0.4))
    dead.connection.channel.close()

    def consume(_):
        with Client(deployment.service.grpc) as client:
            return [batch for batch in client.run(run.name).batches(groups=2) if not batch.ack()]

    with ThreadPoolExecutor() as pool:
        one, other = pool.map(consume, range(2))
    assert sorted(task_ids(*one, *other)) == list(range(8))


def test_a_pull_whose_reply_was_lost_gets_its_batch_again(deployment):
    run = deployment.client.submit(tasks(1))
    request = PullRequest(run=run.name, groups=1, lease_seconds=600, consumer="me", key="once")
    lost, again = (list(deployment.client.leases.stub.Pull(request)) for _ in range(2))
    assert lost[1:] == again[1:] != []


def test_rewinding_offers_later_steps_again(deployment):
    run = deployment.client.submit(tasks(6))
    run.wait()
    *trained, held = run.batches()
    for step, batch in enumerate(trained, 10):
        batch.ack(step=step)
    assert run.rewind(10) == 5
    assert task_ids(*run.batches()) == task_ids(*trained[1:], held)
    with pytest.raises(Conflict, match="rewound"):
        held.ack()


def test_what_is_rewound_is_subject_to_staleness(deployment, save):
    run = deployment.client.submit(tasks(2), max_staleness=0, stragglers="drop")
    batches = run.batches()
    (first := next(batches)).ack(step=0)
    run.publish(save())
    (second := next(batches)).ack(step=1)
    assert run.rewind(-1) == 2
    assert task_ids(*run.batches()) == task_ids(second)
    assert run.accounts().stale == tokens_of(first)


def test_a_slow_group_survives_a_restart_of_the_service(engine, model, database_url, tmp_path):
    settings = Settings(
        model=str(model), engine=engine.url, database_url=database_url, home=tmp_path
    )
    engine.script = slow = Slow(0)
    delivered = []
    for _ in range(2):
        with (
            background_service(settings, RunOptions(max_turns=2000)) as service,
            Client(service.grpc) as client,
        ):
            run = client.submit(tasks(2), name="resumed", samples=2, max_staleness=1)
            delivered.append(batch := next(run.batches()))
            batch.ack()
            eventually(lambda: slow.begun)
        slow.held.clear()
    assert task_ids(*delivered) == [1, 0]
    assert [len(batch.episodes) for batch in delivered] == [2, 2]


def test_every_sampled_token_is_accounted_for(deploy, engine):
    """Task 0 has varied rewards, 1 equal ones, 2 fails after a turn, and 3 has one failure."""
    deployment, replies = deploy(concurrency=1, max_attempts=1), iter(["yes", "no"])

    def script(asked):
        number, seen = number_of(asked), sum(number_of(each) == 3 for each in engine.log)
        if number == 2 or (number == 3 and not seen):
            engine.faults.append(400)
            return bash("true")
        return next(replies) if number == 0 else "yes"

    engine.script = script
    order = [tasks(4, **YES)[number] for number in (2, 1, 3, 0)]
    run = deployment.client.submit(order, samples=2, skip_uniform=True, max_staleness=0)
    (batch,) = run.batches()
    assert (task_ids(batch), run.accounts().waiting) == ([0], tokens_of(batch))
    batch.ack()
    accounts, call = run.accounts(), len(engine.encode(bash("true"))) + 1
    assert (accounts.delivered, accounts.filtered, accounts.failed) == (4, 6, 3 * call)
    assert sum(len(asked.sampled) for asked in engine.log) == 10 + 3 * call


def test_an_evaluation_is_never_a_batch(deployment):
    run = deployment.client.submit(tasks(2), evaluation=True)
    assert run.wait().sampled_tokens == run.accounts().evaluation > 0
    with pytest.raises(Conflict, match="evaluation"):
        next(run.batches())


def test_a_leak_that_is_found_late_is_withdrawn_and_recalled(deployment):
    run = deployment.client.submit(tasks(2), samples=2)
    run.wait()
    batches = run.batches()
    (trained := next(batches)).ack(step=7)
    out = trained.episodes[0].episode_id
    waiting = next(each for each in run.episodes() if each.group_id != trained.episodes[0].group_id)

    async def find_leaks():
        async with open_database(deployment.database_url) as database:
            for episode_id in (out, out, waiting.episode_id):
                await database.transact(quarantine, 1, int(episode_id))

    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, find_leaks()).result()
    (batch,) = batches
    assert [each.episode_id != waiting.episode_id for each in batch.episodes] == [True]
    assert batch.recalled == [out]
    accounts = run.accounts()
    assert [(each.episode_id, each.step) for each in accounts.recalled] == [(out, 7)]
    assert accounts.quarantined == tokens_of(trained)
