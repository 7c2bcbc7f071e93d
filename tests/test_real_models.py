"""The main job on real engines, against an independent forward pass."""

import json
import os

import pytest

from tests.support.models import SMOL
from tests.support.tiny import tiny_model


def largest_difference(path, temperature=1):
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    differences = []
    for episode in map(json.loads, path.read_text().splitlines()):
        for segment in episode["segments"]:
            ids = torch.tensor(segment["token_ids"])
            trained = torch.tensor(segment["loss_mask"]).nonzero()[:, 0]
            with torch.inference_mode():
                logits = model(ids[None], logits_to_keep=trained - 1).logits[0]
            scored = (logits / temperature).log_softmax(-1).gather(1, ids[trained, None])[:, 0]
            differences.append((scored - torch.tensor(segment["logprobs"])[trained]).abs().max())
    return float(max(differences))


@pytest.mark.vllm
@pytest.mark.docker
def test_humaneval_on_vllm_and_docker(cli, shared_data, tmp_path):
    done = cli(
        *("run", shared_data / "HumanEval.jsonl.gz", "--limit", 8, "--samples", 2, "--name", "he"),
        *("--model", SMOL, "--engine", os.environ["TEST_VLLM_URL"], "--out", "out.jsonl"),
        *("--image", "local/base:1", "--max-tokens", 48, "--max-turns", 2),
    )
    assert done.returncode == 0, done.stderr
    episodes = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert [episode["reward"] in (0, 1) for episode in episodes] == [True] * 16
    print("largest difference:", difference := largest_difference(tmp_path / "out.jsonl"))
    assert difference < 1e-3


@pytest.mark.parametrize(
    "engine_url",
    [
        pytest.param(None, marks=pytest.mark.slow, id="transformers"),
        pytest.param(os.environ.get("TEST_VLLM_URL"), marks=pytest.mark.vllm, id="vllm"),
    ],
)
def test_logprobs_at_a_temperature_are_the_sampling_distributions(cli, tmp_path, engine_url):
    prompts = [
        "Use bash to print the date.",
        "Use bash to list all the files in this folder, please.",
    ]
    (tmp_path / "t.jsonl").write_text("\n".join(json.dumps({"prompt": each}) for each in prompts))
    done = cli(
        *("run", "t.jsonl", "--model", SMOL, "--name", "warm", "--out", "out.jsonl"),
        *("--temperature", 0.7, "--samples", 2, "--max-tokens", 12, "--max-turns", 2),
        *(("--engine", engine_url) if engine_url else ()),
    )
    assert done.returncode == 0, done.stderr
    assert largest_difference(tmp_path / "out.jsonl", 0.7) < 1e-3
    assert "tokens agree within 0.001" in cli("verify", "warm").stdout


@pytest.mark.slow
def test_a_bfloat16_checkpoint_verifies_with_no_option(cli, tmp_path):
    """On a GPU it is served in bfloat16, and on a CPU in float32."""
    import torch

    tiny_model(tmp_path / "model").bfloat16().save_pretrained(tmp_path / "model")
    (tmp_path / "t.jsonl").write_text('{"prompt": "Hi."}\n{"prompt": "Tell me a long story."}')
    flags = ("--model", "model", "--name", "half", "--samples", 2, "--max-tokens", 64)
    assert cli("run", "t.jsonl", *flags).returncode == 0
    expected = 0.5 if torch.cuda.is_available() else 0.001
    assert f"tokens agree within {expected};" in cli("verify", "half").stdout
