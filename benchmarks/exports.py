"""Time and memory of `rollout export` in each format, at 1,000 and 100,000 short episodes."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rollout import Client
from rollout.records.settings import Settings
from rollout.server.background import background_service
from rollout.store.embedded import embedded_postgres
from rollout.store.schema.episodes import episodes, log
from tests.support.engine import ScriptedEngine, bash, in_order
from tests.support.models import make_model, tokenizer_of
from tests.support.service import sql

SIZES = (1, 1_000, 100_000)  # the first gives the cost of starting


def play_one(folder: Path) -> None:
    model = make_model(folder / "model")
    with (
        ScriptedEngine(tokenizer_of(model), in_order(bash("seq 50"), "Done.")) as engine,
        background_service(Settings(model=str(model), engine=engine.url, home=folder)) as service,
        Client(service.grpc) as client,
    ):
        client.submit([{"prompt": "Count."}], name="run").wait()


def copy_episode(url: str, first: int, last: int) -> None:
    """Copy the first episode and its log, under these attempt ids."""
    for table, key in ((episodes, "id"), (log, "attempt_id")):
        columns = ", ".join(f'"{c.name}"' for c in table.c if c.name not in ("id", "attempt_id"))
        copies = f"SELECT n, {columns} FROM {table.name}, generate_series({first}, {last}) n"
        sql(url, f"INSERT INTO {table.name} (attempt_id, {columns}) {copies} WHERE {key} = 1")
    sql(url, "ANALYZE")


def export(folder: Path, format: str) -> tuple[float, float]:
    """Seconds, and the command's peak megabytes."""
    command = [sys.executable, "-m", "rollout", "export", "run", "--home", str(folder)]
    began = time.perf_counter()
    flags = ["--format", format, "--out", str(folder / "out")]
    process = subprocess.Popen([*command, *flags], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def main(folder: Path) -> None:
    with embedded_postgres(folder) as url:
        play_one(folder)
        print(f"{'format':8}{'episodes':>10}{'seconds':>9}{'peak MB':>9}")
        for before, size in zip((1, *SIZES), SIZES, strict=False):
            copy_episode(url, before + 1, size)
            for format in ("jsonl", "parquet", "atif", "sft"):
                print("{:8}{:10,}{:9.2f}{:9.0f}".format(format, size, *export(folder, format)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
