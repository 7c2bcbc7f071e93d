"""One worker holds 5,000 episodes of 45,000 tokens at once. Prints its memory and its costs.

    python -m benchmarks.scale [EPISODES]

The worker, its HTTP client, the tokenizer, the audit and Postgres are real. The engine and the
sandboxes are simulated: they answer the collector's workload after a delay.
"""

import asyncio
import multiprocessing
import resource
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import psutil
import uvloop
from aiohttp import web

from benchmarks.engine import InstantEngine
from benchmarks.processes import cpu_seconds, postgres_pids
from benchmarks.simulated import simulated_pool
from benchmarks.workload import PROMPT, TURNS, Workload, make_workload
from rollout import Client
from rollout.records.settings import Settings
from rollout.runtime.garbage import collect_rarely
from rollout.runtime.wiring import open_services, open_store
from rollout.runtime.worker import Worker
from rollout.server.background import background_service
from rollout.store.embedded import embedded_postgres
from tests.support.service import sql

ENGINE_SLOTS, ENGINE_SECONDS, COMMAND_SECONDS, START_SECONDS = 256, 0.25, 0.1, 1


class QueueingEngine(InstantEngine):
    """Answers no last turn until every episode has asked for it, so all are at their longest."""

    def __init__(self, workload: Workload, episodes: int) -> None:
        super().__init__(workload)
        self._slots, self._everyone = asyncio.Semaphore(ENGINE_SLOTS), asyncio.Barrier(episodes)

    async def _answer(self, replies: list[bytes], turn: int) -> web.Response:
        if turn == TURNS - 1:
            await self._everyone.wait()
        async with self._slots:
            await asyncio.sleep(ENGINE_SECONDS)
        return await super()._answer(replies, turn)


def work(settings: Settings, files: dict[str, str]) -> None:
    async def run() -> None:
        async with open_store(settings) as database, open_services(settings, database) as services:
            kind = simulated_pool(START_SECONDS, COMMAND_SECONDS, files)
            pool = kind("local", settings.sandbox_config)
            collect_rarely()
            await Worker(settings, replace(services, sandboxes=pool)).run()

    uvloop.run(run())


def main(folder: Path, episodes: int) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # for the engine's connections
    workload = make_workload(folder, tool_calls=True)
    with QueueingEngine(workload, episodes) as engine, embedded_postgres(folder) as url:
        settings = Settings(
            model=str(workload.model),
            engine=engine.url,
            home=folder,
            concurrency=episodes,
            sandbox_warm=0,
        )
        spawn = multiprocessing.get_context("spawn")
        worker = spawn.Process(target=work, args=(settings, workload.files), daemon=True)
        with background_service(settings, work=False) as service, Client(service.grpc) as client:
            tasks = [{"id": number, "prompt": PROMPT, "roots": []} for number in range(episodes)]
            run = client.submit(tasks, max_turns=TURNS, max_seconds=86400)
            worker.start()
            assert run.wait().completed == episodes
        status = Path(f"/proc/{worker.pid}/status").read_text()
        peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024
        cpu = sum(psutil.Process(worker.pid).cpu_times()[:2])
        postgres = cpu_seconds(postgres_pids(folder))
        worker.kill()
        query = """SELECT avg(context_tokens + sampled_tokens), sum(faults + takeovers),
            pg_total_relation_size('log') FROM episodes"""
        ((tokens, lost, stored),) = sql(url, query)
    assert not lost
    print(f"{episodes:,} episodes at once, {tokens:,.0f} tokens each")
    print(f"worker's peak memory  {peak / 1e9:8.2f} GB")
    print(f"worker's CPU          {1000 * cpu / episodes / TURNS:8.2f} ms a turn")
    print(f"Postgres's CPU        {1000 * postgres / episodes / TURNS:8.2f} ms a turn")
    print(f"stored                {stored / episodes / 1e3:8.0f} kB an episode")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), int(sys.argv[1]) if sys.argv[1:] else 5000)
