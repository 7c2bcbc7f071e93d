"""The `Files` service."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import nullcontext
from typing import Any

from rollout.records.errors import Conflict, InvalidInput, NotFound
from rollout.runtime.sandboxes import make_pool
from rollout.server.backend import Backend
from rollout.server.parts import MESSAGE_BYTES
from rollout.store import deltas
from rollout.v1.files_pb2 import DownloadRequest, Piece
from rollout.v1.files_pb2_grpc import FilesServicer
from sandboxes import tree
from sandboxes.delta import Delta
from sandboxes.diff import diff
from sandboxes.errors import SandboxError

EMPTY_TAR = bytes(1024)


class Files(FilesServicer):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def Download(self, request: DownloadRequest, context: Any) -> AsyncIterator[Piece]:
        content = await download(self._backend, request.episode_id, request.what)
        for at in range(0, len(content), MESSAGE_BYTES):
            yield Piece(data=content[at : at + MESSAGE_BYTES])


async def download(backend: Backend, episode_id: str, what: str) -> bytes:
    if what not in ("diff", "changes", "artifacts"):
        raise InvalidInput(f"ask for 'diff', 'changes' or 'artifacts', not {what!r}")
    if not re.fullmatch(r"[0-9]{1,18}", episode_id):
        raise NotFound(f"there is no episode {episode_id!r}")
    left = await backend.database.transact(deltas.of_episode, int(episode_id))
    if what == "diff":
        return left.diff if left.diff is not None else await _make_diff(backend, left)
    return await asyncio.to_thread(_archive, left.changes if what == "changes" else left.artifacts)


async def _make_diff(backend: Backend, left: deltas.Left) -> bytes:
    own = None if backend.runtime else await make_pool(backend.settings, backend.database)
    try:
        async with own or nullcontext(backend.services.sandboxes) as pool:
            made = await diff(left.changes, left.task.sandbox, pool)
    except SandboxError as error:
        raise Conflict(f"cannot read the task's starting files for a diff: {error}") from error
    await backend.database.transact(deltas.save_diff, left.attempt_id, made)
    return made


def _archive(delta: Delta) -> bytes:
    """Without links, which the policy could aim at the files of whoever extracts it."""
    members = tree.members(delta.tar)
    return Delta.of(each for each in members if not each[0].issym()).tar or EMPTY_TAR
