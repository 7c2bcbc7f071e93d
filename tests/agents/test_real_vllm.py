import json
import os

import pytest

from tests.support.agents import spawn
from tests.support.models import SMOL


@pytest.mark.vllm
def test_a_compaction_and_a_delegation_verify_on_vllm(cli, tmp_path):
    # A model this small delegates only by copying, so the prompt shows it the same call twice.
    ask = {"role": "user", "content": "Delegate."}
    shown = {"role": "assistant", "content": spawn("Name a colour.")}
    (tmp_path / "t.jsonl").write_text(json.dumps({"prompt": [ask, shown, ask, shown, ask]}))
    done = cli(
        *("run", "t.jsonl", "--name", "long", "--out", "out.jsonl", "--temperature", 0),
        *("--model", SMOL, "--engine", os.environ["TEST_VLLM_URL"]),
        *("--tools", "spawn_subagent", "--subagent-turns", 1, "--subagent-prompt", "Be brief."),
        *("--max-turns", 2, "--max-tokens", 64, "--max-context", 570),
    )
    assert done.returncode == 0, done.stderr
    segments = json.loads((tmp_path / "out.jsonl").read_text())["segments"]
    kinds = [(segment["agent"], segment["reason"]) for segment in segments]
    assert {("main", "start"), ("main", "compaction"), ("main/0.0.0", "start")} <= set(kinds)
    trained = sum(sum(segment["loss_mask"]) for segment in segments)
    assert f"All {trained} tokens agree" in cli("verify", "long").stdout
