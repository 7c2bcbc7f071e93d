import json
import os
import shlex
import subprocess
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest

from benchmarks.peers import peer_python
from tests.support.engine import bash

ROOT = Path(__file__).parents[2]
# Not bubblewrap, inside which the episode's own could not mount /proc.
OFFLINE = shlex.split(
    "unshare --net --pid --kill-child --mount-proc sh -c 'ip link set lo up && \"$@\"' sh"
)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_an_episode_goes_through_verls_client_across_a_weight_update(
    model, engine, database_url, tmp_path
):
    ours = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    wheels = [f"--find-links={each}" for each in os.environ.get("PIP_FIND_LINKS", "").split()]
    theirs = ["verl==0.9.1", "cachetools", "fastapi", "uvicorn"]  # it does not declare the rest
    python = peer_python("verl", *theirs, f"torch=={version('torch')}", *wheels, *ours)
    call, answer = engine.encode(bash("echo hi") + "<|im_end|>"), engine.encode("yes<|im_end|>")
    replies = [(call[:5], "aborted", 7), (call[5:], "completed", 8), (answer, "completed", 8)]
    scenario = Path(__file__).with_name("verl_scenario.py")
    command = [*OFFLINE, python, scenario, model, database_url, json.dumps(replies)]
    # Without this file, Ray asks cloud metadata services where it runs.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    variables = {
        "HOME": str(tmp_path),
        "PYTHONPATH": str(ROOT),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    result = json.loads(next(line for line in done.stdout.splitlines() if line.startswith("{")))
    assert result["outputs"], done.stderr[-3000:]
    (output,) = result["outputs"]
    response = zip(
        output["responses"], output["rollout_log_probs"], output["response_mask"], strict=True
    )
    assert [(token, -logprob) for token, logprob, trained in response if trained] == [
        (token, step) for tokens, _, step in replies for token in tokens
    ]
    assert output["prompts"] + output["responses"] == result["prompts"][-1] + answer
    assert output["rm_scores"][-1] == 1
    assert [output["extra_fields"][f"{end}_global_steps"] for end in ("min", "max")] == [7, 8]
