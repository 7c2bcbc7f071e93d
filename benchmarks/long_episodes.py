"""How an episode's cost grows with its subagents, and with its length. Linux only."""

import asyncio
import random
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.processes import cpu_seconds, rollout_server
from benchmarks.workload import OBSERVED, PROMPT, SAMPLED, Workload, make_workload
from rollout import Client
from tests.support.agents import spawn
from tests.support.engine import Asked, Say, ScriptedEngine

LATENCY = 0.25  # seconds for a subagent's reply: 1,000 tokens a second
SUBAGENT_TURNS = 8
ROUNDS = 3
EPISODES = 2
LENGTHS = (45_000, 150_000, 450_000)


class Bench:
    def __init__(self, workload: Workload, engine: ScriptedEngine, folder: Path) -> None:
        self.workload, self.engine, self._folder = workload, engine, folder
        self._chance, stop = random.Random(0), workload.tokenizer.token_to_id("<|im_end|>")
        self._replies = [Say([*workload.encode(text), stop]) for text in workload.replies[:-1]]

    def work(self, _: Asked) -> Say:
        """A reply that reads a file. Asked for a summary, its prose serves as one."""
        self.engine.log.clear()
        return self._chance.choice(self._replies)

    @contextmanager
    def server(self) -> Iterator[int]:
        """A new server, warmed by one short run. Yields its process id."""
        flags = "--model", self.workload.model, "--engine", self.engine.url
        with (
            rollout_server(self._folder, *flags) as (pid, address),
            Client(address) as self._client,
        ):
            self.engine.script = self.work
            self.play(max_turns=2, samples=EPISODES)
            yield pid

    def play(self, **options: Any) -> float:
        """Seconds from the submission of a run to its end."""
        started = time.perf_counter()
        run = self._client.submit([{"prompt": PROMPT, "files": self.workload.files}], **options)
        status = run.wait()
        seconds = time.perf_counter() - started
        for episode in run.episodes(heads_only=True):
            assert f"{options['max_turns']} turns" in episode.cause, (status, episode.cause)
        return seconds


def subagents(bench: Bench) -> None:
    async def script(asked: Asked) -> Say | str:
        if "spawn_subagent" in bench.workload.tokenizer.decode(asked.prompt[:400]):
            return spawn(*["Read."] * count)
        await asyncio.sleep(LATENCY)
        return bench.work(asked)

    options = {"tools": ["spawn_subagent"], "subagent_tools": ["bash"], "max_turns": 1}
    seconds: dict[int, list[float]] = {1: [], 5: []}
    with bench.server():
        bench.engine.script = script
        for count in [*seconds] * ROUNDS:
            seconds[count].append(bench.play(subagent_turns=SUBAGENT_TURNS, **options))
    one, five = map(median, seconds.values())
    print(f"1 subagent {one:.2f} s, 5 subagents {five:.2f} s, ratio {five / one:.2f}")


def growth(bench: Bench, max_context: int) -> None:
    print(f"\nA context of {max_context:,} tokens; per episode:")
    print(f"{'tokens':>10}{'seconds':>10}{'CPU s':>10}{'peak MB':>10}")
    for tokens in LENGTHS:
        with bench.server() as pid:
            Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
            cpu, memory = cpu_seconds([pid]), _peak_megabytes(pid)
            turns = tokens // (SAMPLED + OBSERVED)
            seconds = bench.play(max_turns=turns, max_context=max_context, samples=EPISODES)
            cpu, memory = cpu_seconds([pid]) - cpu, _peak_megabytes(pid) - memory
        print(f"{tokens:10,}{seconds:10.2f}{cpu / EPISODES:10.2f}{memory / EPISODES:10.1f}")


def _peak_megabytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1000


def main(folder: Path) -> None:
    workload = make_workload(folder, tool_calls=True)
    with ScriptedEngine(workload.tokenizer, max_context=1 << 20) as engine:
        bench = Bench(workload, engine, folder)
        subagents(bench)
        growth(bench, 32_768)
        growth(bench, 1 << 20)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
