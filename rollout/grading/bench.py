"""An episode's work, and the sandboxes in which a grader examines it."""

import posixpath
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import cached_property

from rollout.records.errors import RolloutError
from rollout.records.task import Task
from sandboxes.delta import Delta, apply_delta
from sandboxes.errors import SandboxWrecked
from sandboxes.pool import Pool
from sandboxes.sandbox import Result, Sandbox
from sandboxes.seal.proxy import allow

MAX_LOG = 64 << 20  # that a parser reads
KEPT_LOG = 32 << 10  # that is stored with the grade
APPLY = """
if command -v git >/dev/null; then git -c 'safe.directory=*' apply --whitespace=nowarn -
else patch -p1; fi
"""


class GraderBroken(RolloutError):
    """The grader cannot score this task, whatever the agent does. The episode has no reward."""


@dataclass(frozen=True)
class Work:
    answer: str
    delta: Delta | None  # None if the agent wrecked its sandbox
    sandbox: Sandbox | None = None  # the agent's own, for grading in place

    @cached_property
    def changed(self) -> frozenset[str]:
        """The absolute paths that the agent wrote or removed."""
        return frozenset(self.delta.paths + self.delta.deleted if self.delta else ())

    @cached_property
    def _files(self) -> dict[str, bytes]:
        return self.delta.files if self.delta else {}

    def read(self, path: str) -> bytes | None:
        """The regular file that the agent wrote at an absolute path."""
        return self._files.get(path)


@dataclass(frozen=True, slots=True)
class Bench:
    task: Task
    work: Work
    pool: Pool

    def resolve(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.task.workdir, path))

    def untouched(self) -> AbstractAsyncContextManager[Sandbox]:
        """A new, unsealed sandbox as the task starts it."""
        return self.pool.open(self.task.sandbox, sealed=False)

    @asynccontextmanager
    async def worked(self, restore: Iterable[str] = ()) -> AsyncIterator[Sandbox]:
        """A sandbox with the agent's changes, except those to the paths in `restore`."""
        paths = _joined(restore)
        async with AsyncExitStack() as stack:
            if sandbox := self.work.sandbox:
                source = await stack.enter_async_context(self.untouched()) if paths else sandbox
            else:
                sandbox = source = await stack.enter_async_context(self.untouched())
            originals = await _save(source, paths)
            try:
                if not self.work.sandbox:
                    await apply_delta(sandbox, self.work.delta or Delta())
                await _put_back(sandbox, paths, originals)
                yield sandbox
            except OSError as error:  # the agent's files are in the way
                raise SandboxWrecked(str(error)) from error


async def run(sandbox: Sandbox, command: str, timeout: float) -> Result:
    """Run one of a grader's commands. They share their exports, and see none of the agent's."""
    async with allow(sandbox, sandbox.spec.grading_hosts):
        return await sandbox.run(command, session="grader", timeout=timeout, max_output=MAX_LOG)


async def apply_patch(sandbox: Sandbox, diff: str) -> str | None:
    """Apply a diff in the workdir. Returns the reason if it does not apply."""
    status, output = await sandbox.script(APPLY, stdin=f"{diff}\n".encode())
    return output.decode(errors="replace").strip() or f"status {status}" if status else None


def excerpt(log: str) -> str:
    if len(log) <= KEPT_LOG:
        return log
    return f"{log[: KEPT_LOG // 4]}\n[...]\n{log[-KEPT_LOG * 3 // 4 :]}"


def _joined(paths: Iterable[str]) -> bytes:
    return b"\0".join(path.encode(errors="surrogateescape") for path in paths)


async def _save(sandbox: Sandbox, paths: bytes) -> bytes:
    if not paths:
        return b""
    _, tar = await sandbox.script(r"tr '\0' '\n' | tar -cf - -T - 2>/dev/null", stdin=paths)
    return tar


async def _put_back(sandbox: Sandbox, paths: bytes, originals: bytes) -> None:
    if paths:
        await sandbox.script("xargs -0 rm -rf", stdin=paths)
    if originals.strip(b"\0"):
        await sandbox.unpack(originals)
