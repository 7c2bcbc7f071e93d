"""Publishing, teaching and sampling on real engines, against forward passes in transformers."""

import os
import signal
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

from rollout.records.errors import Conflict
from tests.support.service import eventually
from tests.support.tiny import distribution_under, largest_error, tiny_adapter, tiny_model

pytestmark = pytest.mark.timeout(900)

TASK = {"prompt": "Tell me a long story about a lighthouse keeper. " * 15}  # fills cache blocks
PLAIN = {"tools": [], "max_tokens": 8}


@contextmanager
def own_vllm(model):
    """Other tests share a server, whose weights must not change."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def healthy():
        assert process.poll() is None, "vLLM has exited"
        with suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200
        time.sleep(0.5)
        return False

    variables = {"MODEL": str(model), "PORT": str(port), "MAXLEN": "512"}
    script = Path(__file__).parents[2] / "scripts/devvllm.sh"
    process = subprocess.Popen([script], env=os.environ | variables, start_new_session=True)
    try:
        eventually(healthy, 600)
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return folder, [tiny_model(folder / str(seed), seed) for seed in range(2)]


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("transformers", marks=pytest.mark.slow),
        pytest.param("vllm", marks=pytest.mark.vllm),
    ],
)
def url(request, models):
    if request.param == "transformers":
        yield None
    else:
        with own_vllm(models[0] / "0") as url:
            yield url


@pytest.fixture
def real(deploy, models, url):
    folder = models[0]
    teachers = {"same": {"model": str(folder / "0"), "engine": url}}
    deployment = deploy(
        model=str(folder / "0"), engine=url, checkpoint_roots=[folder], teachers=teachers
    )
    yield deployment
    for status in deployment.client.runs():
        deployment.client.run(status.name).cancel()
    deployment.client.publish(folder / "0")


def test_a_publish_during_generation_gives_each_token_its_own_weights(real, models):
    folder, weights = models
    run = real.client.submit([TASK], samples=2, tools=[], max_tokens=300)
    by_version = {0: weights[0]}
    while (status := run.status()).state == "running":
        time.sleep(0.05 * 1.5 ** len(by_version))  # at some pace, any machine makes progress
        if status.running:
            turn = len(by_version) % 2
            by_version[real.client.publish(folder / str(turn))] = weights[turn]
    segments = [episode.segments[0] for episode in run.episodes()]
    assert any(len({span.version for span in each.spans}) > 1 for each in segments)
    assert max(largest_error(each, by_version) for each in segments) < 1e-3


def test_a_checkpoint_that_cannot_be_loaded_leaves_the_policy_as_it_was(real, models):
    folder, weights = models
    version = real.client.publish(folder / "1")
    (broken := folder / "broken").mkdir(exist_ok=True)
    (broken / "model.safetensors").write_text("not tensors")
    with pytest.raises(Conflict, match=f"version {version} stays"):
        real.client.publish(broken)
    (episode,) = real.play(TASK, **PLAIN)
    assert largest_error(episode.segments[0], {version: weights[1]}) < 1e-3


def test_a_teachers_scores_are_its_forward_pass_up_to_a_full_context(real, models):
    task = {"prompt": "word " * 470}
    run = real.client.submit([task], teacher="same", teacher_top_k=3, tools=[])
    arrays = next(run.batches()).pack("packed")
    ids, trained = arrays["input_ids"], arrays["loss_mask"]
    expected = distribution_under(models[1][0], ids)[trained]
    assert len(ids) == 512
    assert arrays["teacher_logprobs"] == pytest.approx(arrays["logprobs"], abs=1e-3)
    assert (arrays["teacher_top_ids"][trained] == np.argsort(-expected)[:, :3]).all()
    assert arrays["teacher_top_logprobs"][trained] == pytest.approx(
        -np.sort(-expected)[:, :3], abs=1e-3
    )


@pytest.mark.slow
def test_an_adapter_and_top_k_on_transformers(deploy, models):
    folder = models[0]
    deployment = deploy(model=str(folder / "0"), engine=None, checkpoint_roots=[folder])
    merged = tiny_adapter(folder / "adapter", folder / "0")
    deployment.client.publish(folder / "adapter")
    arrays = next(deployment.client.submit([TASK], top_k=5, top_p=0.8, **PLAIN).batches()).pack(
        "packed"
    )
    distribution = distribution_under(merged, arrays["input_ids"])
    for at in np.flatnonzero(arrays["loss_mask"]):
        allowed, row = [each for each in arrays["sampling_mask"][at] if each >= 0], distribution[at]
        assert set(allowed) == set(np.argsort(-row)[: min(len(allowed), 4)])
        renormalised = row[arrays["input_ids"][at]] - np.logaddexp.reduce(row[allowed])
        assert arrays["logprobs"][at] == pytest.approx(renormalised, abs=1e-3)
