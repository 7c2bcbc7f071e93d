"""A running box: its commands and its files."""

import hashlib
import io
import posixpath
import secrets
import tarfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sandboxes.backends import Backend
from sandboxes.errors import SandboxWrecked
from sandboxes.shell import BrokenStream, Shell
from sandboxes.spec import Spec

GRACE_SECONDS = 30
MAX_TRANSFER = 512 << 20
STREAM_TRIES = 3


@dataclass(frozen=True, slots=True)
class Result:
    """How a command ended. Its output is stdout and stderr, merged in order."""

    exit_code: int
    head: bytes
    omitted: int = 0  # bytes between `head` and `tail`
    tail: bytes = b""
    timed_out: bool = False

    @property
    def text(self) -> str:
        gap = f"\n[... {self.omitted} bytes omitted ...]\n" if self.omitted else ""
        return (self.head + gap.encode() + self.tail).decode(errors="replace")


class Sandbox:
    def __init__(self, backend: Backend, box: str, spec: Spec) -> None:
        self.backend, self.box, self.spec = backend, box, spec
        self._idle: list[Shell] = []

    @property
    def handle(self) -> str:
        """What another process needs to attach to this sandbox."""
        return f"{self.backend.name}/{self.box}"

    async def run(
        self, command: str, *, id: str | None = None, timeout: float = 120, max_output: int = 65536
    ) -> Result:
        """Run a command at most once per id: sending an id again returns its result."""
        job = hashlib.sha256(id.encode()).hexdigest()[:24] if id else secrets.token_hex(12)
        keep = max_output // 2
        words = ["run", job, self.spec.workdir, f"{timeout:f}", str(keep)]
        _, reply = await self._call(
            words, f"{command}\n".encode(), timeout + GRACE_SECONDS, max_output + 4096
        )
        header, _, output = reply.partition(b"\n")
        try:
            status, late, size = map(int, header.split())
        except ValueError:
            raise SandboxWrecked(f"the shell answered {reply[:200]!r}") from None
        return Result(status, output[:keep], max(size - len(output), 0), output[keep:], bool(late))

    async def script(
        self, source: str, *arguments: str, stdin: bytes = b"", timeout: float = 600
    ) -> tuple[int, bytes]:
        """Run trusted POSIX shell in the workdir, apart from the commands' carried state.

        It runs again if its stream drops. Returns its status and all of its output.
        """
        words = ["script", self.spec.workdir, source, *arguments]
        return await self._call(words, stdin, timeout, MAX_TRANSFER)

    async def read(self, path: str) -> bytes:
        status, content = await self.script('cat -- "$1"', path)
        if status:
            raise FileNotFoundError(content.decode(errors="replace").strip())
        return content

    async def write(self, files: Mapping[str, str | bytes]) -> None:
        """Write files by path, absolute or relative to the workdir, making their folders."""
        if not files:
            return
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
            for path, content in files.items():
                data = content.encode() if isinstance(content, str) else content
                member = tarfile.TarInfo(self.resolve(path).lstrip("/"))
                member.size, member.mtime = len(data), int(time.time())
                member.mode = 0o755 if data.startswith(b"#!") else 0o644
                tar.addfile(member, io.BytesIO(data))
        await self.unpack(archive.getvalue())

    async def unpack(self, tar: bytes) -> None:
        """Extract a tar archive over the root folder."""
        status, output = await self.script("tar -xof - -C /", stdin=tar)
        if status:
            raise OSError(f"cannot write files: {output[-1000:].decode(errors='replace')}")

    async def quiesce(self) -> None:
        """End every process that commands left behind."""
        await self._call(["quiesce"], b"", GRACE_SECONDS, 4096)
        for shell in self._idle[:-1]:
            shell.close()
        del self._idle[:-1]

    def resolve(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.spec.workdir, path))

    def detach(self) -> None:
        """Close the held streams. The box runs on."""
        while self._idle:
            self._idle.pop().close()

    async def _call(
        self, words: Sequence[str], stdin: bytes, timeout: float, limit: int
    ) -> tuple[int, bytes]:
        for _ in range(STREAM_TRIES):
            shell = self._idle.pop() if self._idle else Shell(await self.backend.attach(self.box))
            try:
                reply = await shell.call(words, stdin, timeout=timeout, limit=limit)
            except BrokenStream as error:
                shell.close()
                cause, timeout = error, min(timeout, GRACE_SECONDS)
            except BaseException:
                shell.close()
                raise
            else:
                self._idle.append(shell)
                return reply
        raise SandboxWrecked(f"the sandbox stopped answering: {cause}")
