"""The plain install, outside the checkout, runs the main job."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.engine import bash, in_order

CHECKOUT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_fresh_environment_runs_the_main_job(tmp_path, model, engine, source):
    environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}

    def run(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr

    package = f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        run(UV, "build", "--wheel", "--out-dir", tmp_path, CHECKOUT)
        (package,) = tmp_path.glob("*.whl")
    run(UV, "venv", "--python", sys.executable)
    run(UV, "pip", "install", package)

    task = {"prompt": "Make x.", "grader": {"kind": "script", "command": "test -e x"}}
    (tmp_path / "tasks.jsonl").write_text(json.dumps(task))
    engine.script = in_order(bash("touch x"), "Done.")
    flags = ("--model", model, "--engine", engine.url, "--home", "home", "--out", "out.jsonl")
    run(".venv/bin/rollout", "run", "tasks.jsonl", *flags)
    assert json.loads((tmp_path / "out.jsonl").read_text())["reward"] == 1
