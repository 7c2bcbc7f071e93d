import json
import subprocess

import atif
import pyarrow.parquet as pq
import pytest

from rollout.exports import export
from rollout.exports.filters import Filters
from rollout.records.errors import InvalidInput
from tests.support.engine import bash
from tests.support.models import SMOL

TASK = {"id": "t", "prompt": "Say 4.", "grader": {"kind": "answer", "answer": 4}}
LOOK = "<think>\nLet me look.\n</think>\n\n" + bash(r"printf 'a\0b'")


def rows(path):
    return list(map(json.loads, path.read_text().splitlines()))


@pytest.fixture
def run(deployment):
    deployment.play([TASK, TASK | {"id": "lost", "setup": "false"}], LOOK, "4", name="r")
    return deployment.client.run("r")


def test_parquet_holds_what_jsonl_does(run, tmp_path):
    export(run, tmp_path / "r.jsonl")
    export(run, tmp_path / "r.parquet")
    table = pq.read_table(tmp_path / "r.parquet").to_pylist()
    assert [row["status"] for row in table] == ["completed", "failed"]
    stored, text = table[0], rows(tmp_path / "r.jsonl")[0]
    for name in ("token_ids", "loss_mask", "logprobs", "policy_versions"):
        assert stored["segments"][0][name] == pytest.approx(text["segments"][0][name])
    assert json.loads(stored["tool_calls"][0]["arguments"]) == text["tool_calls"][0]["arguments"]
    assert stored["tool_calls"][0]["output"] == "a\0b"


def test_atif_validates_and_carries_the_sampled_tokens(run, deployment, tmp_path):
    tally = export(run, tmp_path / "r.atif", "atif")
    assert (tally.written, tally.removed) == (1, {"not played to an end": 1})
    (trajectory,) = map(atif.Trajectory.model_validate, rows(tmp_path / "r.atif"))
    assert [step.source for step in trajectory.steps] == ["system", "user", "agent", "agent"]
    look = trajectory.steps[2]
    assert (look.reasoning_content, look.observation.results[0].content) == ("Let me look.", "a\0b")
    assert look.metrics.completion_token_ids == deployment.engine.log[0].sampled


@pytest.mark.slow
def test_the_fine_tuning_export_trains_in_trl(run, model, tmp_path):
    from datasets import load_dataset
    from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast
    from trl import SFTConfig, SFTTrainer

    export(run, tmp_path / "sft.jsonl", "sft")
    tokenizer = PreTrainedTokenizerFast.from_pretrained(model)
    tiny = AutoConfig.from_pretrained(SMOL, num_hidden_layers=1, vocab_size=len(tokenizer))
    files = {"data_files": str(tmp_path / "sft.jsonl"), "cache_dir": str(tmp_path)}
    trainer = SFTTrainer(
        AutoModelForCausalLM.from_config(tiny).float(),
        SFTConfig(tmp_path, max_steps=1, use_cpu=True, bf16=False, save_strategy="no"),
        train_dataset=load_dataset("json", split="train", **files),
        processing_class=tokenizer,
    )
    segment = next(run.episodes()).segments[0]
    seen = tokenizer.decode(trainer.train_dataset[0]["input_ids"])
    assert seen.startswith(tokenizer.decode(segment.token_ids[: segment.spans[1].start]))
    assert trainer.train().training_loss > 0


def test_filters_say_what_each_removed(deployment, tmp_path):
    replies = {"wrong": ["5"], "clumsy": [bash("false"), "4"], "wordy": [LOOK, "4"], "good": ["4"]}
    deployment.engine.script = lambda asked: next(
        said[asked.turn] for name, said in replies.items() if f"[{name}]" in asked.text
    )
    tasks = [TASK | {"id": name, "prompt": f"[{name}]"} for name in replies]
    deployment.play(tasks, name="f", samples=2)
    filters = Filters(min_reward=1, min_tool_success=0.5, max_reasoning=5, best_of=1)
    tally = export(deployment.client.run("f"), tmp_path / "f.jsonl", "sft", filters)
    assert [row["task_id"] for row in rows(tmp_path / "f.jsonl")] == ["good"]
    removed = {"--min-reward": 2, "--min-tool-success": 2, "--max-reasoning": 2, "--best-of": 1}
    assert tally.removed == removed


def test_an_export_that_fails_leaves_the_old_file(run, tmp_path):
    (out := tmp_path / "old.jsonl").write_text("kept")
    run.client.close()
    with pytest.raises(ValueError, match="closed"):
        export(run, out)
    assert out.read_text() == "kept"
    with pytest.raises(InvalidInput, match="cannot write"):
        export(run, tmp_path / "absent" / "out.jsonl")


def test_a_swebench_prediction_is_a_patch_that_applies(deployment, tmp_path):
    task = {"id": "a__b-1", "prompt": "Fix.", "files": {"src/x.py": "old\n"}}
    task["grader"] = {"kind": "script", "command": "true"}
    deployment.play(task, bash("echo new > src/x.py"), "Done.", name="p", samples=2)
    export(deployment.client.run("p"), tmp_path / "p.jsonl", "swebench")
    (prediction,) = rows(tmp_path / "p.jsonl")
    assert prediction.keys() == {"instance_id", "model_name_or_path", "model_patch"}
    (tmp_path / "src").mkdir()
    (tmp_path / "src/x.py").write_text("old\n")
    subprocess.run(["git", "apply"], input=prediction["model_patch"], text=True, cwd=tmp_path)
    assert (tmp_path / "src/x.py").read_text() == "new\n"


def test_a_leaked_episode_is_left_out_unless_asked_for(deployment, tmp_path):
    task = {"prompt": "Go.", "secrets": ["hunter2-hunter2-hunter2"]}
    (episode,) = deployment.play(task, bash("printf 'hunter%s-' 2 2 2"), "Done.", name="l")
    assert episode.audit.verdict == "leaked"
    run, out = deployment.client.run("l"), tmp_path / "l.jsonl"
    assert export(run, out).written == 0
    assert export(run, out, filters=Filters(include_leaked=True)).written == 1
