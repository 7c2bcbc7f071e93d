"""How fast a trainer receives stored episodes, from Postgres to padded arrays over gRPC.

64 episodes of 60 turns, each with about 250 sampled and 500 observed tokens of Python source, are
played once. They are pulled from a server in another process, beside a bare read of their rows.
"""

import asyncio
import inspect
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import asyncpg

import rollout
from rollout.records.settings import Settings
from rollout.server.background import background_service
from rollout.store.embedded import embedded_postgres
from tests.support.engine import ScriptedEngine, bash
from tests.support.models import make_model, tokenizer_of
from tests.support.service import eventually

GROUPS, SAMPLES, TURNS, REPEATS = 8, 8, 60, 15
SAID, SHOWN = 760, 1950  # characters
TEXT = "".join(map(inspect.getsource, (inspect, subprocess, tempfile, socket, shlex)))


def play(folder: Path, url: str) -> None:
    def script(asked) -> str:
        start = len(asked.prompt) * 4 % (len(TEXT) - SAID - SHOWN)
        engine.log.clear()
        return TEXT[start : start + SAID] + bash(f"tail -c +{start + SAID} text | head -c {SHOWN}")

    model = make_model(folder / "model")
    with ScriptedEngine(tokenizer_of(model), script, max_context=65536) as engine:
        settings = Settings(model=str(model), engine=engine.url, database_url=url, home=folder)
        with background_service(settings) as service, rollout.Client(service.grpc) as client:
            tasks = [{"id": n, "prompt": "Read.", "files": {"text": TEXT}} for n in range(GROUPS)]
            client.submit(tasks, name="stored", samples=SAMPLES, max_turns=TURNS).wait()


@contextmanager
def server(folder: Path, url: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["--grpc", f"127.0.0.1:{port}", "--http", "127.0.0.1:0", "--home", folder]
    command = [sys.executable, "-m", "rollout", "serve", *flags]
    environment = os.environ | {"ROLLOUT_DATABASE_URL": url}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: not socket.socket().connect_ex(("127.0.0.1", port)))
            yield f"127.0.0.1:{port}"
        finally:
            process.terminate()


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def measure(url: str, address: str) -> None:
    with rollout.Client(address) as client, asyncio.Runner() as runner:
        run, database = client.run("stored"), runner.run(asyncpg.connect(url))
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
        folder = Path(home or temporary)
        with embedded_postgres(folder) as url:
            play(folder, url)
            with server(folder, url) as address:
                measure(url, address)


if __name__ == "__main__":
    main(*sys.argv[1:])
