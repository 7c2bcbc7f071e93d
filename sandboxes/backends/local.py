"""Boxes made with bubblewrap: the host's programs, read-only, and nothing else of the host.

A box's first process starts a shell on each pair of FIFOs that it is told about. Nothing inside can
signal it, and it ends with this process.
"""

import asyncio
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO

from sandboxes.backends import READ_AHEAD, SHELL, Box, Stream, Tenant, shell_file, to_the_end
from sandboxes.backends.pipes import python_beside
from sandboxes.config import Config
from sandboxes.errors import SandboxFault, SandboxRefused, SandboxWrecked
from sandboxes.spec import Spec

NOBODY = 65534
AS_NOBODY = ("/usr/bin/setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/root", "LANG": "C.UTF-8"}
INIT = shell_file("local.sh")


@dataclass(frozen=True, slots=True)
class _Box:
    process: subprocess.Popen[bytes]
    fifos: Path
    listed: Box


class LocalBackend:
    name, durable, settle_seconds = "local", False, 0.05
    crowded = False

    def __init__(self, tenant: Tenant, config: Config) -> None:
        self._tenant, self._config = tenant, config
        self._boxes: dict[str, _Box] = {}
        self._streams = itertools.count()
        # Root's own files and privileges stay out of reach when the box belongs to nobody.
        self._user = NOBODY if os.geteuid() == 0 else None

    async def start(self, box: str, spec: Spec) -> str:
        if spec.image:
            raise SandboxRefused(f"bubblewrap cannot run the image {spec.image}; use Docker")
        if spec.gpus or spec.runtime or self._config.runtime:
            raise SandboxRefused("bubblewrap has no GPUs and no other runtime; use Docker")
        if not (bwrap := shutil.which("bwrap")):
            raise SandboxRefused("bubblewrap is not installed: sudo apt-get install bubblewrap")
        await to_the_end(self._launch(bwrap, box, spec))
        return ""

    async def _launch(self, bwrap: str, box: str, spec: Spec) -> None:
        fifos = Path(tempfile.mkdtemp(prefix="sandbox-"))
        self._hand_over(fifos)
        arguments = _arguments(bwrap, spec, self._config, fifos)
        # Not through the loop: uvloop would fork all of this process's memory for each box.
        process = subprocess.Popen(  # noqa: ASYNC220
            [*(AS_NOBODY if self._user else ()), bwrap, *arguments],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={},
            cwd="/",
            start_new_session=True,
        )
        self._boxes[box] = _Box(process, fifos, Box.labelled(box, self._tenant.labels()))
        assert process.stdout
        if (greeting := await asyncio.to_thread(process.stdout.readline)) != b"ready\n":
            raise SandboxRefused(f"bubblewrap did not start: {greeting.decode(errors='replace')}")

    async def attach(self, box: str) -> Stream:
        found = self._running(box)
        name = str(next(self._streams))
        requests, replies = found.fifos / f"{name}.in", found.fifos / f"{name}.out"
        for fifo in (requests, replies):
            os.mkfifo(fifo, 0o600)
            self._hand_over(fifo)
        # No open waits for the other end, which the box opens next.
        holder = os.fdopen(os.open(requests, os.O_RDONLY | os.O_NONBLOCK), "rb", 0)
        sink = _for_loop(os.open(requests, os.O_WRONLY), "wb")
        source = _for_loop(os.open(replies, os.O_RDONLY | os.O_NONBLOCK), "rb")
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(READ_AHEAD)
        inward, _ = await loop.connect_write_pipe(asyncio.Protocol, sink)
        outward, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), source
        )
        assert found.process.stdin
        with suppress(BrokenPipeError):  # the box has just ended, which the next try finds
            found.process.stdin.write(f"{name}\n".encode())
        return Stream.over(reader, inward, outward, holder)

    async def beside(self, box: str) -> Stream:
        outer = self._running(box).process.pid
        inner = Path(f"/proc/{outer}/task/{outer}/children").read_text().split()[0]
        return await python_beside(int(inner), "--net", *(() if self._user else ("--user",)))

    async def check(self, box: str) -> None:
        self._running(box)

    def _running(self, box: str) -> _Box:
        found = self._boxes.get(box)
        if found and found.process.poll() is None:
            return found
        if found and found.process.returncode in (0, 1, 254):  # bash's own, and not a signal's
            raise SandboxWrecked("the sandbox's first process failed")
        raise SandboxFault(f"the sandbox {box} is gone")

    async def boxes(self) -> list[Box]:
        return [found.listed for found in self._boxes.values()]

    async def stop(self, box: str) -> None:
        if found := self._boxes.pop(box, None):
            found.process.kill()
            shutil.rmtree(found.fifos)
            await asyncio.to_thread(found.process.communicate)

    async def close(self) -> None:
        await asyncio.gather(*map(self.stop, list(self._boxes)))

    def _hand_over(self, path: Path) -> None:
        if self._user:
            os.chown(path, self._user, self._user)


def _for_loop(descriptor: int, mode: str) -> IO[bytes]:
    """uvloop closes a pipe's descriptor and then its file, when the number may be another's."""
    standard = isinstance(asyncio.get_running_loop(), asyncio.BaseEventLoop)
    return os.fdopen(descriptor, mode, 0, closefd=standard)


def _arguments(bwrap: str, spec: Spec, config: Config, fifos: Path) -> list[str]:
    limits = spec.limits
    # A box's files are in memory, so both limits bound them.
    size = ["--size", str(min(limits.disk_mb, limits.memory_mb) << 20)] if _sizes(bwrap) else []
    arguments = ["--unshare-all", "--unshare-user", "--uid", "0", "--gid", "0"]
    arguments += ["--cap-drop", "ALL", "--die-with-parent", "--as-pid-1", "--hostname", "sandbox"]
    arguments += [*size, "--tmpfs", "/"]
    for path in map(Path, SYSTEM):
        if path.is_symlink():
            arguments += ["--symlink", str(path.readlink()), str(path)]
        elif path.exists():
            arguments += ["--ro-bind", str(path), str(path)]
    arguments += ["--dev", "/dev", *size, "--tmpfs", "/dev/shm", "--remount-ro", "/dev"]
    arguments += ["--proc", "/proc", "--dir", "/tmp", "--dir", "/root", "--dir", spec.workdir]
    arguments += ["--ro-bind", str(fifos), "/run/streams"]
    for name, target in spec.volumes.items():
        arguments += ["--ro-bind", config.volumes[name], target]
    for name, value in (ENVIRONMENT | spec.env).items():
        arguments += ["--setenv", name, value]
    bounds = [str(limits.processes), str(limits.memory_mb << 10)]
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # as in a script's background job
        arguments += ["/usr/bin/env", "--default-signal"]
    return [*arguments, "/bin/bash", "-c", INIT, "init", *bounds, *SHELL]


@cache
def _sizes(bwrap: str) -> bool:
    """Whether this bubblewrap can bound a tmpfs, as 0.7 and later can."""
    return b"--size" in subprocess.run([bwrap, "--help"], capture_output=True).stdout
