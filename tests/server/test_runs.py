import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from rollout.records.errors import Conflict, InvalidInput, NotFound
from rollout.v1.runs_pb2 import SubmitRequest
from tests.support.engine import bash

TASKS = [{"id": "a", "prompt": "One."}, {"id": "b", "prompt": "Two."}]


def test_health_and_reflection_answer(deployment):
    with grpc.insecure_channel(deployment.service.grpc) as channel:
        request = health_pb2.HealthCheckRequest(service="rollout.v1.Runs")
        assert health_pb2_grpc.HealthStub(channel).Check(request).status == 1
        assert "rollout.v1.Batches" in ProtoReflectionDescriptorDatabase(channel).get_services()


def test_submitting_a_name_again_plays_only_the_new_tasks(deployment):
    deployment.play(TASKS[:1], name="twice", samples=2)
    episodes = deployment.play(TASKS, name="twice", samples=2)
    assert [episode.task_id for episode in episodes] == ["a", "a", "b", "b"]
    assert len(deployment.engine.log) == 4
    assert [(run.name, run.state) for run in deployment.client.runs()] == [("twice", "finished")]


def test_a_name_cannot_be_reused_for_other_options_or_tasks(deployment):
    deployment.play(TASKS, name="fixed")
    with pytest.raises(Conflict, match="samples=1, not 4"):
        deployment.client.submit(TASKS, name="fixed", samples=4)
    with pytest.raises(InvalidInput, match="different task with id 'a'"):
        deployment.client.submit([{"id": "a", "prompt": "Other."}], name="fixed")


@pytest.mark.parametrize(
    ("tasks", "options", "message"),
    [
        ([], {}, "no tasks"),
        (TASKS, {"sample": 2}, "did you mean 'samples'"),
        (TASKS, {"samples": 0}, "'samples'"),
        (TASKS, {"tools": ["teleport"]}, "teleport"),
        (TASKS, {"max_context": 10**6}, "--max-model-len"),
        (TASKS, {"name": "a/../b"}, "name"),
        ([*({"prompt": f"{n}"} for n in range(5000)), {"promt": "x"}], {}, "task 5001.*'prompt'"),
    ],
)
def test_a_bad_submission_names_its_cause_and_stores_nothing(deployment, tasks, options, message):
    with pytest.raises(InvalidInput, match=message):
        deployment.client.submit(tasks, **options)
    assert deployment.client.runs() == []


def test_a_stream_that_is_cut_short_submits_nothing(deployment):
    request = SubmitRequest(name="cut", tasks_json=['{"id": "a", "prompt": "One."}'])
    with pytest.raises(grpc.RpcError, match="marked `last`"):
        deployment.client.stub.Submit(iter([request]))
    with pytest.raises(NotFound, match="cut"):
        deployment.client.run("cut")


def test_cancelling_counts_the_episodes_that_never_began(deploy):
    deployment = deploy(concurrency=1)
    status = deployment.client.submit(({"prompt": f"{n}"} for n in range(3000)), samples=2).cancel()
    assert (status.state, status.ended, status.running) == ("cancelled", 6000, 0)


@pytest.mark.parametrize("temperature", [1, 0.5])
def test_verify_finds_the_first_token_that_the_engine_scores_otherwise(deployment, temperature):
    (episode,) = deployment.play(TASKS[0], bash("true"), "Done.", name="v", temperature=temperature)
    (segment,), engine = episode.segments, deployment.engine
    (sound,) = deployment.client.run("v").verify()
    assert (sound.checked_tokens, sound.HasField("disagreement")) == (
        segment.loss_mask.sum(),
        False,
    )

    honest, drift = engine.logprob, segment.spans[1].start
    engine.logprob = lambda tokens, at, *rest: honest(tokens, at, *rest) - 0.01 * (at >= drift)
    (drifted,) = deployment.client.run("v").verify()
    assert (drifted.disagreement.position, drifted.disagreement.text) == (drift, "Done")

    for engine.dtype in ("torch.bfloat16", None):
        (rounded,) = deployment.client.run("v").verify()
        assert not rounded.HasField("disagreement")
        assert next(deployment.client.run("v").verify(1e-3)).HasField("disagreement")
