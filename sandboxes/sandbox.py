"""A running box: its commands, its files and its relayed ports."""

import asyncio
import hashlib
import io
import posixpath
import secrets
import tarfile
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import IO

from sandboxes import relay
from sandboxes.backends import Backend
from sandboxes.errors import SandboxWrecked
from sandboxes.seal.evidence import Evidence
from sandboxes.shell import ESCAPE, STATE, BrokenStream, Shell, quote
from sandboxes.spec import Spec

SETUP = "setup"  # the session that a spec's set-up runs in
GRACE_SECONDS = 30
MAX_TRANSFER = 512 << 20
MAX_INLINE_COMMAND = 16 << 10  # characters; a longer one travels as a file
PUMP_SLACK = 4 << 20  # how far a box's copy of the output may pass three halves of the bound
STREAM_TRIES = 3
STEADY_SECONDS = 5  # a stream that lasted this long did not break because of the box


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
        self.evidence = Evidence()
        self.keep = False
        """Set this to leave the box running on exit, for another process to attach to."""
        self._idle: list[Shell] = []

    @property
    def handle(self) -> str:
        """What another process needs to attach to this sandbox."""
        return f"{self.backend.name}/{self.box}"

    async def run(
        self,
        command: str,
        *,
        id: str | None = None,
        session: str = "main",
        timeout: float = 120,
        max_output: int = 65536,
    ) -> Result:
        """Run a command at most once per id: sending an id again returns its result.

        It starts with the working directory and exported variables that the session's last
        command ended with. A new session starts in the workdir, with what `SETUP` exported.
        """
        job, keep = short_name(id) if id else secrets.token_hex(8), max_output // 2
        # In a fork of the resident, `$$` would name the resident.
        way = "_in_new_shell" if "$$" in command else "_in_fork"
        if len(command) > MAX_INLINE_COMMAND:
            path = f"{STATE}/{job}.sh"
            await self.write({path: command.encode(errors="replace")})
            command = f'eval "$(cat {path})"'
        state = session if session == SETUP else short_name(session)
        claim = f"_claim {job} {state} {quote(self.spec.workdir)}"
        rest = f'{keep} {quote(command)} && eval "${way}"'
        reply = io.BytesIO()
        status, late, cut = await self._call(
            lambda seconds: f"{claim} {seconds:.3f} {rest}",
            timeout,
            output=reply,
            limit=3 * keep + PUMP_SLACK,
            numbers=3,
        )
        output = reply.getvalue().partition(f"\n{ESCAPE}{job}{ESCAPE}".encode())[0]
        omitted = max(len(output) - 2 * keep, 0)
        tail = output[keep + omitted :]
        return Result(status, output[:keep], cut + omitted, tail, bool(late and status))

    async def script(
        self, source: str, *arguments: str, stdin: bytes = b"", timeout: float = 600
    ) -> tuple[int, bytes]:
        """Run trusted POSIX shell in the workdir, apart from the commands' carried state.

        It runs again if its stream drops. Returns its status and all of its output.
        """
        output = io.BytesIO()
        status = await self.pipe(source, *arguments, stdin=stdin, output=output, timeout=timeout)
        return status, output.getvalue()

    async def pipe(
        self,
        source: str,
        *arguments: str,
        output: IO[bytes],
        stdin: bytes = b"",
        timeout: float = 600,
        limit: int = MAX_TRANSFER,
    ) -> int:
        """As `script`, with the output written to a file as it comes."""
        words = map(quote, [self.spec.workdir, source, *arguments])
        line = f"_script {len(stdin)} {' '.join(words)}"
        (status,) = await self._call(lambda _: line, timeout, stdin, output=output, limit=limit)
        return status

    async def read(self, path: str, *, limit: int = MAX_TRANSFER - 1) -> bytes:
        """A regular file's content. Raises `OSError` if there is none, or it is over the limit."""
        source = '[ -f "$1" ] && head -c "$2" "$1"'
        status, content = await self.script(source, self.resolve(path), str(limit + 1))
        if status:
            reason = content[-200:].decode(errors="replace").strip()
            raise FileNotFoundError(reason or f"there is no file {path}")
        if len(content) > limit:
            raise OSError(f"{path} is larger than {limit:,} bytes")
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
        await self.change("tar -xof - -C /", stdin=tar)

    async def change(self, source: str, *arguments: str, stdin: bytes = b"") -> None:
        """A `script` that changes files. Raises `OSError` if it fails."""
        status, output = await self.script(source, *arguments, stdin=stdin)
        if status:
            raise OSError(f"cannot write files: {output[-1000:].decode(errors='replace').strip()}")

    def listen(self, port: int, handler: relay.Handler) -> AbstractAsyncContextManager[None]:
        """While open, connections to 127.0.0.1:`port` in the box go to `handler` on the host."""
        return relay.listen(self.backend, self.box, port, handler)

    async def quiesce(self) -> None:
        """End every process that commands left behind."""
        while len(self._idle) > 1:
            self._idle.pop().close()
        await self._call(lambda _: "_quiesce", 0, output=io.BytesIO())

    async def forget(self) -> None:
        """Erase the text and output of past commands. Sessions keep their state."""
        await self._call(lambda _: "_forget", 0, output=io.BytesIO())

    def resolve(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.spec.workdir, path))

    def detach(self) -> None:
        """Close the held streams. The box runs on."""
        while self._idle:
            self._idle.pop().close()

    async def _call(
        self,
        line: Callable[[float], str],
        seconds: float,
        stdin: bytes = b"",
        *,
        output: IO[bytes],
        limit: int = 0,
        numbers: int = 1,
    ) -> list[int]:
        """Send a line, written for the time that is left, on new streams until one answers."""
        deadline, failures = time.monotonic() + seconds, 0
        while True:
            began = time.monotonic()
            left = max(deadline - began, 0)
            request = line(left)
            try:
                async with self._shell() as shell:
                    patience = left + GRACE_SECONDS
                    reply = await shell.call(request, stdin, output, timeout=patience, limit=limit)
                    if len(reply) != numbers:
                        raise BrokenStream(f"it answered {reply}")
                    return reply
            except BrokenStream as error:
                self.detach()  # whatever broke this stream has likely broken the others
                failures += not began + STEADY_SECONDS < time.monotonic() < deadline
                if failures > 1:
                    await asyncio.sleep(self.backend.settle_seconds)
                if failures > STREAM_TRIES:
                    await self.backend.check(self.box)
                    raise SandboxWrecked(f"the sandbox stopped answering: {error}") from None
                output.seek(0)
                output.truncate()

    @asynccontextmanager
    async def _shell(self) -> AsyncIterator[Shell]:
        """An idle shell or a new one, which is kept only if its call ends well."""
        shell = self._idle.pop() if self._idle else Shell(await self.backend.attach(self.box))
        try:
            yield shell
        except BaseException:
            shell.close()
            raise
        self._idle.append(shell)


def short_name(text: str) -> str:
    """A file name of fixed length that stands for any text."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]
