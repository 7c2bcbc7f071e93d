import json
import signal

import pytest

from tests.support.engine import bash, in_order
from tests.support.service import eventually

TASK = {"id": "touch", "prompt": "Make x.", "grader": {"kind": "script", "command": "test -e x"}}


@pytest.fixture
def run_command(tmp_path, model, engine):
    (tmp_path / "tasks.jsonl").write_text(json.dumps(TASK) + "\n")
    engine.script = in_order(bash("touch x; echo made"), "Done.")
    return ["run", "tasks.jsonl", "--model", model, "--engine", engine.url, "--name", "job"]


def test_a_run_is_reported_listed_exported_and_verified(cli, run_command, tmp_path):
    done = cli(*run_command, "--samples", 2, "--out", "direct.jsonl")
    assert done.returncode == 0, done.stderr
    assert "pass@2" in done.stdout
    assert "job" in cli("runs").stdout
    assert cli("export", "job", "--format", "jsonl", "--out", "job.jsonl").returncode == 0
    exported = (tmp_path / "job.jsonl").read_text()
    assert exported == (tmp_path / "direct.jsonl").read_text()
    row, _ = map(json.loads, exported.splitlines())
    assert (row["task_id"], row["status"], row["reward"]) == ("touch", "completed", 1)
    assert (row["tool_calls"][0]["output"], row["tool_calls"][0]["exit_code"]) == ("made\n", 0)
    (segment,) = row["segments"]
    arrays = ("token_ids", "loss_mask", "logprobs", "policy_versions")
    assert len({len(segment[name]) for name in arrays}) == 1
    assert "tokens agree" in cli("verify", "job").stdout


def test_an_interrupted_run_resumes_under_its_name(cli, run_command, engine):
    script, engine.script = engine.script, in_order(bash("sleep 600"))
    process = cli(*run_command, wait=False)
    eventually(lambda: engine.log, 60)
    process.send_signal(signal.SIGINT)
    assert "--name 'job'" in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    engine.script = script
    assert "1 completed" in cli(*run_command).stdout


def test_a_fault_makes_the_exit_status_1(cli, run_command, tmp_path):
    (tmp_path / "tasks.jsonl").write_text(json.dumps(TASK | {"setup": "echo broken; false"}))
    done = cli(*run_command)
    assert (done.returncode, "broken" in done.stderr) == (1, True)


def test_a_bad_task_is_named_before_the_model_loads(cli, tmp_path):
    (tmp_path / "tasks.jsonl").write_text('{"prompt": "a"}\n{"prompt": "b", "workdir": 3}\n')
    done = cli("run", "tasks.jsonl", "--model", "./no-such-model")
    assert (done.returncode, "tasks.jsonl:2: 'workdir'" in done.stderr) == (1, True)


def test_doctor_finds_what_works_and_what_is_missing(cli, tmp_path):
    done = cli("doctor", DOCKER_HOST=f"unix://{tmp_path}/absent.sock")
    assert "ok       database" in done.stdout
    assert "missing  docker sandbox" in done.stdout
