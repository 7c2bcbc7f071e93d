"""Wall time of what a user waits for, through the command line and the client, at two sizes."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.processes import rollout_server
from rollout import Client
from tests.support.engine import ScriptedEngine, bash, in_order
from tests.support.models import make_model, tokenizer_of

SIZES = (20, 200)  # tasks that are played
SUBMITTED = (1_000, 50_000)


def task(number: int) -> dict:
    return {
        "id": number,
        "prompt": f"Copy in.txt to out.txt. This is task {number}.",
        "files": {"in.txt": f"{number}\n" * 100},
        "solution": "cp in.txt out.txt",
        "grader": {"kind": "script", "command": "cmp in.txt out.txt"},
    }


def show(name: str, action: Callable[[], object]) -> None:
    began = time.perf_counter()
    action()
    print(f"{name:44}{time.perf_counter() - began:7.2f} s", flush=True)


def main(folder: Path) -> None:
    def python(*words: object) -> None:
        command = [sys.executable, *map(str, words)]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    def write(size: int) -> Path:
        (path := folder / f"{size}.jsonl").write_text(
            "\n".join(map(json.dumps, map(task, range(size))))
        )
        return path

    cli, model = partial(python, "-m", "rollout"), make_model(folder / "model")
    show("rollout --help", partial(cli, "--help"))
    show("from rollout import Client", partial(python, "-c", "from rollout import Client"))
    with ScriptedEngine(
        tokenizer_of(model), in_order(bash("cp in.txt out.txt"), "Done.")
    ) as engine:
        policy, home = ("--model", model, "--engine", engine.url), ("--home", folder)
        show("run, 1 task, new database", partial(cli, "run", write(1), *policy, *home))
        show("runs, starting the database", partial(cli, "runs", *home))
        with rollout_server(folder, *policy) as (_, address), Client(address) as client:
            for size in SIZES:
                name, tasks, server = f"r{size}", write(size), ("--server", address)
                commands = {
                    "validate": (tasks, *home),
                    "run": (tasks, "--name", name, *server),
                    "audit": (name, *server),
                    "export": (name, "--out", "out.jsonl", *server),
                    "report": (name, *server),
                    "verify": (name, *server),
                }
                for command, words in commands.items():
                    show(f"{command}, {size} tasks", partial(cli, command, *words))
                batches = client.run(name).batches(groups=size)
                show(f"client: pull and pack {size} groups", lambda b=batches: next(b).pack())
            for size in SUBMITTED:
                submit = partial(client.submit, write(size), outside=True)  # nothing plays it
                show(f"client: submit {size:,} tasks", submit)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
