"""Boxes made with bubblewrap: the host's programs, read-only, and nothing else of the host.

A box's first process starts a shell on each pair of FIFOs that it is told about. Nothing inside can
signal it, and it ends with this process.
"""

import asyncio
import itertools
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sandboxes.backends import Stream
from sandboxes.errors import SandboxFault, SandboxRefused
from sandboxes.spec import Spec

NOBODY = 65534
AS_NOBODY = ("/usr/bin/setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/root", "LANG": "C.UTF-8"}
INIT = Path(__file__).with_name("local.sh").read_text()


@dataclass(frozen=True, slots=True)
class _Box:
    process: asyncio.subprocess.Process
    fifos: Path


class LocalBackend:
    name = "local"

    def __init__(self) -> None:
        self._boxes: dict[str, _Box] = {}
        self._streams = itertools.count()
        # Root's own files and privileges stay out of reach when the box belongs to nobody.
        self._user = NOBODY if os.geteuid() == 0 else None

    async def start(self, box: str, spec: Spec) -> None:
        if spec.image:
            raise SandboxRefused(f"bubblewrap cannot run the image {spec.image}; use Docker")
        if not (bwrap := shutil.which("bwrap")):
            raise SandboxRefused("bubblewrap is not installed: sudo apt-get install bubblewrap")
        fifos = Path(tempfile.mkdtemp(prefix="sandbox-"))
        self._hand_over(fifos)
        process = await asyncio.create_subprocess_exec(
            *(AS_NOBODY if self._user else ()),
            bwrap,
            *_arguments(spec, fifos),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            env={},
            cwd="/",
            start_new_session=True,
        )
        self._boxes[box] = _Box(process, fifos)
        assert process.stdout
        if (greeting := await process.stdout.readline()) != b"ready\n":
            raise SandboxRefused(f"bubblewrap did not start: {greeting.decode(errors='replace')}")

    async def attach(self, box: str) -> Stream:
        found = self._boxes.get(box)
        if not found or found.process.returncode is not None:
            raise SandboxFault(f"the sandbox {box} is gone")
        name = str(next(self._streams))
        requests, replies = found.fifos / f"{name}.in", found.fifos / f"{name}.out"
        for fifo in (requests, replies):
            os.mkfifo(fifo, 0o600)
            self._hand_over(fifo)
        # No open waits for the other end, which the box opens next.
        holder = os.open(requests, os.O_RDONLY | os.O_NONBLOCK)
        sink = os.fdopen(os.open(requests, os.O_WRONLY), "wb", 0)
        source = os.fdopen(os.open(replies, os.O_RDONLY | os.O_NONBLOCK), "rb", 0)
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
        inward, _ = await loop.connect_write_pipe(asyncio.Protocol, sink)
        outward, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), source
        )
        assert found.process.stdin
        found.process.stdin.write(f"{name}\n".encode())

        def close() -> None:
            inward.close()
            outward.close()
            os.close(holder)

        return Stream(reader, inward.write, close)

    async def boxes(self) -> list[str]:
        return list(self._boxes)

    async def stop(self, box: str) -> None:
        if found := self._boxes.pop(box, None):
            with suppress(ProcessLookupError):
                found.process.kill()
            shutil.rmtree(found.fifos)
            await found.process.wait()

    def _hand_over(self, path: Path) -> None:
        if self._user:
            os.chown(path, self._user, self._user)


def _arguments(spec: Spec, fifos: Path) -> list[str]:
    arguments = ["--unshare-all", "--unshare-user", "--uid", "0", "--gid", "0"]
    arguments += ["--cap-drop", "ALL", "--die-with-parent", "--as-pid-1", "--hostname", "sandbox"]
    for path in map(Path, SYSTEM):
        if path.is_symlink():
            arguments += ["--symlink", str(path.readlink()), str(path)]
        elif path.exists():
            arguments += ["--ro-bind", str(path), str(path)]
    arguments += ["--proc", "/proc", "--dev", "/dev", "--dir", "/tmp", "--dir", "/root"]
    arguments += ["--ro-bind", str(fifos), "/run/streams"]
    for name, value in (ENVIRONMENT | spec.env).items():
        arguments += ["--setenv", name, value]
    return [*arguments, "sh", "-c", INIT]
