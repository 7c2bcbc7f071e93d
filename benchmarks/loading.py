"""CPU time and memory of `rollout tasks --json`, from one row to a million.

The peer is `datasets`, streaming the same file and printing each row. It checks nothing.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import orjson
import pyarrow.json
from pyarrow import parquet

SIZES = (1, 1_000, 100_000, 1_000_000)  # the first gives the cost of starting
PEER = """
import sys, datasets, orjson
kind = "json" if sys.argv[1].endswith("jsonl") else "parquet"
for row in datasets.load_dataset(kind, data_files=sys.argv[1], split="train", streaming=True):
    print(orjson.dumps(row).decode())
"""
# A child's peak memory starts at its parent's, so a small process starts each command.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{used.ru_utime + used.ru_stime:9.2f}{used.ru_maxrss / 1024:6.0f}")
"""


def lines(size: int) -> Iterator[bytes]:
    for n in range(size):
        grader = {
            "kind": "tests",
            "files": {"test_calc.py": f"from calc import *\ndef test_it(): assert f() == {n}\n"},
            "command": "python3 -m pytest -rA test_calc.py",
            "fail_to_pass": ["test_calc.py::test_it"],
        }
        task = {"id": f"task-{n * 7919 % 1_000_003}", "prompt": f"Make f() return {n}. " * 10}
        yield (
            orjson.dumps(task | {"files": {"calc.py": "def f(): ...\n"}, "grader": grader}) + b"\n"
        )


def write(folder: Path, size: int) -> None:
    with (folder / "tasks.jsonl").open("wb") as file:
        file.writelines(lines(size))
    batches = pyarrow.json.open_json(folder / "tasks.jsonl")
    with parquet.ParquetWriter(folder / "tasks.parquet", batches.schema) as writer:
        for batch in batches:
            writer.write(batch)


def measure(*arguments: str) -> str:
    """CPU seconds and peak megabytes."""
    command = [sys.executable, "-c", METER, sys.executable, *arguments]
    variables = os.environ | {"HF_HUB_OFFLINE": "1"}
    return subprocess.check_output(command, env=variables, text=True).rstrip()


def main(folder: Path, largest: int) -> None:
    print(f"{'file':8}{'rows':>10}{'seconds':>9}{'MB':>6}{'peer':>9}{'MB':>6}")
    for size in (size for size in SIZES if size <= largest):
        write(folder, size)
        for kind in ("jsonl", "parquet"):
            path = str(folder / f"tasks.{kind}")
            ours, peer = (
                measure("-m", "rollout", "tasks", path, "--json"),
                measure("-c", PEER, path),
            )
            print(f"{kind:8}{size:10,}{ours}{peer}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), int(sys.argv[1]) if sys.argv[1:] else SIZES[-1])
