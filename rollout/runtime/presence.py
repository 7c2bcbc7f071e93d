"""A lock file per worker, by which the next one on a machine knows at once that it has died."""

import fcntl
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def presence(home: Path, worker_id: str) -> Iterator[list[str]]:
    """Hold this worker's lock, and yield the ids of those that ended without clearing theirs."""
    folder = home.expanduser() / "workers" / socket.gethostname()
    folder.mkdir(parents=True, exist_ok=True)
    dead = []
    for other in folder.iterdir():
        with suppress(OSError), other.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            other.unlink()
            dead.append(other.name)
    with (folder / worker_id).open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield dead
        finally:
            (folder / worker_id).unlink(missing_ok=True)
