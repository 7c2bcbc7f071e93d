"""How fast a trainer receives stored episodes, from Postgres to padded arrays over gRPC.

64 episodes of the collector's workload are played once. They are then pulled as one batch from a
server in another process, in turns with a bare read of the same rows.
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import asyncpg

import rollout
from benchmarks.engine import InstantEngine
from benchmarks.processes import rollout_server
from benchmarks.workload import PROMPT, TURNS, make_workload
from rollout.client.sync import Run
from rollout.store.embedded import embedded_postgres

GROUPS, SAMPLES, REPEATS = 8, 8, 51


def measure(run: Run, url: str) -> None:
    with asyncio.Runner() as runner:
        database = runner.run(asyncpg.connect(url))
        tokens = sum(len(each.segments[0].token_ids) for each in run.episodes())
        print(f"{tokens / GROUPS / SAMPLES:,.0f} tokens an episode")

        def pull(**options: bool) -> tuple[float, float]:
            """Seconds from asking for a lease to the arrays, and to the acknowledgement."""
            began = time.perf_counter()
            batch = next(run.batches(groups=GROUPS, **options))
            arrays = batch.pack()
            received = time.perf_counter() - began
            batch.ack(step=1)
            acknowledged = time.perf_counter() - began
            assert arrays["attention_mask"].sum() == tokens
            return received, acknowledged

        def read(query: str) -> float:
            began = time.perf_counter()
            runner.run(database.fetch(query))
            return time.perf_counter() - began

        print("M tokens/s             received  acknowledged  bare read  ratio")
        for label, options, query in [
            ("arrays", {"tool_calls": False}, "SELECT arrays FROM log WHERE part = 0"),
            ("arrays and tool calls", {}, "SELECT coalesce(arrays, body) FROM log"),
        ]:
            times = []
            for _ in range(REPEATS):
                times.append((*pull(**options), read(query)))
                run.rewind(0)
            speed, acked, floor = (tokens / median(each) / 1e6 for each in zip(*times, strict=True))
            print(f"{label:21}{speed:10.1f}{acked:14.1f}{floor:11.0f}{speed / floor:7.2f}")
        runner.run(database.close())


def main(home: str | None = None) -> None:
    """A folder that is given keeps the episodes for the next time."""
    with tempfile.TemporaryDirectory() as temporary:
        workload = make_workload(folder := Path(home or temporary), tool_calls=True)
        tasks = [{"id": n, "prompt": PROMPT, "files": workload.files} for n in range(GROUPS)]
        with (
            embedded_postgres(folder) as url,
            InstantEngine(workload) as engine,
            rollout_server(folder, "--model", workload.model, "--engine", engine.url) as (_, grpc),
            rollout.Client(grpc) as client,
        ):
            run = client.submit(tasks, name="stored", samples=SAMPLES, max_turns=TURNS)
            assert run.wait().completed == GROUPS * SAMPLES
            measure(run, url)


if __name__ == "__main__":
    main(*sys.argv[1:])
