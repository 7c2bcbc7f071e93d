"""Runs in the peer's environment: mini-swe-agent on Docker, one round for each line of input."""

import json
import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or it downloads a price list
os.environ["MSWEA_SILENT_STARTUP"] = "1"

from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.docker import DockerEnvironment
from minisweagent.models.litellm_model import LitellmModel


def episode(url: str, order: dict) -> None:
    model = LitellmModel(
        model_name="openai/m",
        model_kwargs={"api_base": url, "api_key": "none"},
        cost_tracking="ignore_errors",
    )
    closed = ["--rm", "--network", "none"]
    sandbox = DockerEnvironment(image=order["image"], cwd="/workspace", run_args=closed)
    agent = DefaultAgent(model, sandbox, system_template="Work.", instance_template="{{task}}")
    try:
        assert agent.run(order["prompt"])["exit_status"] == "Submitted"
        assert agent.n_calls == order["turns"]
    finally:
        # Its own clean-up waits ten seconds in the background, past the end of the round.
        subprocess.run(["docker", "rm", "-f", sandbox.container_id], capture_output=True)
        sandbox.container_id = None
    subprocess.run(["docker", "run", *closed, order["image"], "true"], check=True)


logging.disable(logging.INFO)  # it logs to stdout
for line in sys.stdin:
    order = json.loads(line)
    with ThreadPoolExecutor(order["at_once"]) as threads:
        list(threads.map(episode, order["urls"], [order] * len(order["urls"])))
    print("done", flush=True)
