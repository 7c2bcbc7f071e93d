"""How fast a trainer receives stored episodes, from Postgres to padded arrays over gRPC.

64 episodes of the collector's workload are played once. They are then pulled as one batch from a
server in another process, in turns with a bare read of the same rows.
"""

import asyncio
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import asyncpg

import rollout
from benchmarks.engine import InstantEngine
from benchmarks.processes import rollout_server
from benchmarks.workload import PROMPT, TURNS, make_workload
from rollout.client.sync import Run
from rollout.store.embedded import embedded_postgres

GROUPS, SAMPLES, REPEATS = 8, 8, 15


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def measure(run: Run, url: str) -> None:
    with asyncio.Runner() as runner:
        database = runner.run(asyncpg.connect(url))
        tokens = sum(len(each.segments[0].token_ids) for each in run.episodes())
        print(f"{tokens / GROUPS / SAMPLES:,.0f} tokens an episode")

        def pull(**options: bool) -> None:
            batch = next(run.batches(groups=GROUPS, **options))
            assert batch.pack()["attention_mask"].sum() == tokens
            batch.ack(step=1)

        for label, options, query in [
            ("arrays", {"tool_calls": False}, "SELECT arrays FROM log WHERE part = 0"),
            ("arrays and tool calls", {}, "SELECT coalesce(arrays, body) FROM log"),
        ]:
            ours, bare = [], []
            for _ in range(REPEATS):
                ours.append(timed(lambda options=options: pull(**options)))
                bare.append(timed(lambda query=query: runner.run(database.fetch(query))))
                run.rewind(0)
            speed, floor = (tokens / median(seconds) / 1e6 for seconds in (ours, bare))
            print(
                f"{label}: {speed:.1f} M tokens/s; bare read {floor:.0f}; ratio {speed / floor:.2f}"
            )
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
