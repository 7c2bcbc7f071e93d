import time

import grpc
import pytest

from rollout import AsyncClient, Client
from rollout.records.errors import Conflict, InvalidInput
from rollout.v1.batches_pb2 import AckRequest, PullRequest
from rollout.v1.batches_pb2_grpc import BatchesStub
from tests.support.engine import Say, bash, in_order
from tests.support.service import assert_exact


def tasks(count):
    return [{"id": number, "prompt": f"Task {number}."} for number in range(count)]


def test_batches_hold_whole_groups_and_their_sampling_settings(deployment):
    run = deployment.client.submit(tasks(5), samples=3, temperature=0.7)
    batches = list(run.batches(groups=2))
    assert [[len(group) for group in batch.groups] for batch in batches] == [[3, 3], [3, 3], [3]]
    assert batches[0].sampling["temperature"] == 0.7
    assert_exact([each for batch in batches for each in batch.episodes], deployment.engine)


def test_what_a_trainer_did_not_acknowledge_comes_again(deployment):
    run = deployment.client.submit(tasks(3))
    with Client(deployment.service.grpc) as first:
        batches = first.run(run.name).batches()
        trained = next(batches)
        trained.ack(step=1)
        trained.ack(step=1)
        next(batches)
    rest = [batch.episodes[0].task_id for batch in run.batches()]
    assert sorted([*rest, trained.episodes[0].task_id]) == ["0", "1", "2"]


def test_a_lease_passes_when_its_trainer_dies_and_a_late_ack_is_refused(deployment):
    run = deployment.client.submit(tasks(1))
    with grpc.insecure_channel(deployment.service.grpc) as channel:
        stub = BatchesStub(channel)
        first, *_ = stub.Pull(PullRequest(run=run.name, groups=1, lease_seconds=0.3))
        next(run.batches()).ack()
        with pytest.raises(grpc.RpcError, match="delivered again"):
            stub.Ack(AckRequest(batch_id=first.head.batch_id))


def test_a_living_trainer_keeps_its_lease(deployment):
    run = deployment.client.submit(tasks(1))
    batch = next(run.batches(lease_seconds=1))
    time.sleep(2)
    assert deployment.sql("SELECT expires > now() AS held FROM batches")[0]["held"]
    batch.ack()


def test_a_batch_far_past_the_message_limit_reaches_a_default_channel(deploy, engine):
    engine.max_context = 2_000_000
    deployment = deploy(max_tokens=1_200_000)
    engine.script = in_order(Say([100] * 1_200_000, "length"))
    run = deployment.client.submit(tasks(1))
    with grpc.insecure_channel(deployment.service.grpc) as channel:
        request = PullRequest(run=run.name, groups=1, lease_seconds=0.1)
        assert sum(each.ByteSize() for each in BatchesStub(channel).Pull(request)) > 9 << 20
    assert_exact(next(run.batches()).episodes, engine)


def test_a_group_is_delivered_without_its_failed_episodes(deploy):
    deployment = deploy(concurrency=1)
    deployment.engine.faults.append(400)
    run = deployment.client.submit([*tasks(1), {"prompt": "x", "setup": "false"}], samples=2)
    (batch,) = run.batches(groups=2)
    assert [(each.task_id, each.status) for each in batch.episodes] == [("0", "completed")]


def test_a_pull_from_a_halted_run_says_why(deployment):
    deployment.engine.faults.extend([400] * 100)
    with pytest.raises(Conflict, match="scripted failure 400"):
        next(deployment.client.submit(tasks(40)).batches())


def test_a_bad_pull_is_refused(deployment):
    with pytest.raises(InvalidInput, match="groups"):
        next(deployment.client.submit(tasks(1)).batches(groups=0))


async def test_the_async_client_pulls_binary_output_intact(deployment):
    deployment.engine.script = in_order(bash(r"printf 'a\0\342'"), "Done.")
    async with AsyncClient(deployment.service.grpc) as client:
        run = await client.submit(tasks(2), name="async")
        async for batch in run.batches():
            assert batch.episodes[0].tool_calls[0].output == "a\0\ufffd"
            await batch.ack(step=0)
        assert (await run.wait()).completed == 2
        assert [each.name for each in await client.runs()] == ["async"]
