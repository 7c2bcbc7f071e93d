import os
import secrets
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support.engine import bash, in_order
from tests.support.processes import Process, free_port
from tests.support.service import eventually, sql
from tests.support.stall import Stall

PATIENCE = 600


@pytest.fixture
def ray():
    """A Ray head on loopback that reports to nobody: its process, and the variables to join it."""
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        port = free_port()
        variables = {
            "HOME": home,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "ROLLOUT_RAY_ADDRESS": f"127.0.0.1:{port}",
        }
        command = [Path(sys.executable).with_name("ray"), "start", "--head", "--block"]
        command += [f"--port={port}", f"--temp-dir={home}", "--node-ip-address=127.0.0.1"]
        command += ["--num-cpus=2", "--include-dashboard=false", "--object-store-memory=80000000"]
        with subprocess.Popen(
            command, env=os.environ | variables | {"PYTHONUNBUFFERED": "1"}, stdout=subprocess.PIPE
        ) as head:
            try:
                assert any(b"Ray runtime started" in line for line in head.stdout)
                yield psutil.Process(head.pid), variables
            finally:
                head.terminate()
                head.communicate()


@pytest.mark.kubernetes  # for that suite's network, which has no route out
@pytest.mark.timeout(1200)
def test_actors_follow_the_queue_and_one_that_is_killed_comes_back(
    ray, deploy, model, engine, database_url, tmp_path
):
    def workers():
        return {row["id"] for row in sql(database_url, "SELECT id FROM workers")}

    head, variables = ray
    engine.script = stall = Stall(in_order(bash("true"), "Done."), lambda asked: asked.turn == 1)
    flags = ["--model", model, "--engine", engine.url, "--concurrency", 2, "--sandbox-warm", 0]
    flags += ["--min-workers", 0, "--max-workers", 2, "--worker-idle-seconds", 1]
    variables |= {"ROLLOUT_DATABASE_URL": database_url}
    with Process(tmp_path / "work.log", ["work", *flags], variables) as fleet:
        run = deploy(work=False).client.submit([{"prompt": "Go."}], samples=6)
        stall.wait_for(4, PATIENCE)
        before = workers()
        assert len(before) == 2
        family = (each.as_dict(["pid", "cmdline"]) for each in head.children(recursive=True))
        actor = next(each for each in family if "ray::WorkerActor" in str(each["cmdline"]))
        os.kill(actor["pid"], signal.SIGKILL)
        eventually(lambda: workers() - before, PATIENCE)
        stall.released.set()
        assert run.wait().completed == 6
        eventually(lambda: not workers(), PATIENCE)
        assert fleet.end(signal.SIGTERM) == 0, fleet.log.read_text()
