"""Whole episodes, beside mini-swe-agent on Docker behind agentlightning's recording proxy.

Both sides use one engine, image and list of commands, and start one container to grade in.
CPU is the whole machine's, so nothing else may run. Needs DOCKER_HOST and local/base:1.
"""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Literal

import cyclopts
import docker
import psutil

from benchmarks.chat import agentlightning
from benchmarks.engine import InstantEngine
from benchmarks.peers import peer_python
from benchmarks.processes import rollout_server
from benchmarks.workload import Workload, make_workload
from rollout import Client
from tests.support.engine import bash

IMAGE = "local/base:1"
TASK = {
    "prompt": "Run the commands.",
    "image": IMAGE,
    "grader": {"kind": "script", "command": "true"},
}
COMMANDS = {
    "echo": ["echo hello"],
    "real": [
        "grep -rn 'def __init__' /usr/lib/python3 | wc -l",
        "echo 'def test_sum(): assert sum(range(9)) == 36' > test_a.py; python3 -m pytest -q",
    ],
}


def scripted(base: Workload, commands: list[str], turns: int, last: str) -> Workload:
    calls = [bash(commands[turn % len(commands)]) for turn in range(turns - 1)]
    replies = [f"I will run the next command.\n{call}" for call in calls]
    return replace(base, replies=[*replies, last], observations=["hello\n"] * len(calls))


def measure(play: Callable[[], None], episodes: int) -> tuple[float, float]:
    """Episodes a second, and CPU milliseconds for each, up to the removal of the last container."""

    def busy() -> float:
        times = psutil.cpu_times()
        return times.user + times.nice + times.system + times.irq + times.softirq

    containers = docker.from_env().api.containers
    before = len(containers(all=True))
    began, used = time.perf_counter(), busy()
    play()
    seconds = time.perf_counter() - began
    while len(containers(all=True)) > before:
        time.sleep(0.1)
    return episodes / seconds, 1000 * (busy() - used) / episodes


def main(
    turns: tuple[int, ...] = (5, 60),
    at_once: int = 16,
    rounds: int = 3,
    commands: Literal["echo", "real"] = "echo",
    latency: float = 0,
) -> None:
    """A round plays `at_once` episodes, or 4 short ones. `latency` is in seconds a reply."""
    python = peer_python("mini-swe-agent", "mini-swe-agent==2.4.6")
    driver = [python, "-I", Path(__file__).with_name("usual_stack.py")]
    with tempfile.TemporaryDirectory() as temporary:
        base = make_workload(folder := Path(temporary), tool_calls=False, turns=2)
        flags = ("--model", base.model, "--concurrency", at_once, "--sandbox", "docker")
        with (
            InstantEngine(base) as engine,
            agentlightning(engine.url, folder) as (_, open_episodes),
            rollout_server(folder, "--engine", engine.url, *flags) as (_, address),
            Client(address) as client,
            subprocess.Popen(
                driver, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
            ) as peer,
        ):
            engine.latency = latency

            def ours(length: int, episodes: int) -> None:
                engine.load(scripted(base, COMMANDS[commands], length, "Done."))
                run = client.submit([TASK], samples=episodes, max_turns=length)
                (batch,) = run.batches()
                played = [(each.usage.turns, each.reward) for each in batch.episodes]
                assert played == [(length, 1)] * episodes
                batch.ack()

            def theirs(length: int, episodes: int) -> None:
                submit = bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
                engine.load(scripted(base, COMMANDS[commands], length, submit))
                order = {"urls": open_episodes(episodes), "at_once": at_once, "turns": length}
                print(json.dumps(TASK | order), file=peer.stdin)
                assert peer.stdout.readline() == "done\n"

            for warm_up in (ours, theirs):
                warm_up(2, 1)
            print("turns  episodes/s: ours  theirs  ratio   CPU ms each: ours  theirs  ratio")
            for length in turns:
                count = max(at_once, min(4, 300 // length))
                results = [
                    [
                        x
                        for side in (ours, theirs)
                        for x in measure(partial(side, length, count), count)
                    ]
                    for _ in range(rounds)
                ]
                rate, cpu, peer_rate, peer_cpu = map(median, zip(*results, strict=True))
                print(
                    f"{length:5}{rate:18.2f}{peer_rate:8.2f}{rate / peer_rate:7.1f}"
                    f"{cpu:20.0f}{peer_cpu:8.0f}{peer_cpu / cpu:7.1f}"
                )


if __name__ == "__main__":
    cyclopts.run(main)
