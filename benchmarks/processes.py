"""Servers under measurement, and the CPU time that they use. Linux only."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path


def cpu_seconds(pids: Iterable[int]) -> float:
    """Of these processes' threads, to the nanosecond, without their children."""
    total = 0
    for pid in pids:
        for thread in Path(f"/proc/{pid}/task").glob("*/schedstat"):
            with suppress(FileNotFoundError, ProcessLookupError):
                total += int(thread.read_text().split()[0])
    return total / 1e9


def postgres_pids(home: Path) -> list[int]:
    """The processes of the embedded Postgres in `home`."""
    first = int((home / "postgres/data/postmaster.pid").read_text().split()[0])
    return [first, *map(int, Path(f"/proc/{first}/task/{first}/children").read_text().split())]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def server(command: Sequence[object], port: int, folder: Path) -> Iterator[int]:
    """Run a command in `folder`, and yield its process id once it listens on the port."""
    with (folder / f"{port}.log").open("w+") as log:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("ROLLOUT_")}
        words = list(map(str, command))
        process = subprocess.Popen(words, stdout=log, stderr=log, cwd=folder, env=environment)
        try:
            while not _listens(port):
                if process.poll() is not None:
                    sys.exit(f"{words[0]} ended:\n{Path(log.name).read_text()}")
                time.sleep(0.1)
            yield process.pid
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(15)
            process.kill()


@contextmanager
def rollout_server(folder: Path, *flags: object) -> Iterator[tuple[int, str]]:
    """`rollout serve` with its home in `folder`. Yields its process id and gRPC address."""
    port = free_port()
    command = [sys.executable, "-m", "rollout", "serve", "--home", folder, *flags]
    command += ["--grpc", f"127.0.0.1:{port}", "--http", "127.0.0.1:0"]
    with server(command, port, folder) as pid:
        yield pid, f"127.0.0.1:{port}"


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
