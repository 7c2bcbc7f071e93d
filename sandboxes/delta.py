"""The difference between a sandbox's files and their starting state, over declared roots."""

import io
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sandboxes.errors import SandboxWrecked
from sandboxes.sandbox import Sandbox

Listing = Mapping[bytes, bytes]
"""Each path's change time and inode, which a process cannot set."""

LIST = r"""
find "$@" -name .git -prune -o -print0 2>/dev/null; printf '\0'
find "$@" -name .git -prune -o -exec stat -c '%z %i %s' {} + 2>/dev/null
"""


@dataclass(frozen=True, slots=True)
class Delta:
    tar: bytes = b""
    deletions: tuple[bytes, ...] = ()


async def list_files(sandbox: Sandbox, roots: Sequence[str]) -> Listing:
    _, output = await sandbox.script(LIST, *map(sandbox.resolve, roots))
    paths, _, stamps = output.rpartition(b"\0")
    return dict(zip(paths.split(b"\0")[:-1], stamps.splitlines(), strict=False))


async def take_delta(sandbox: Sandbox, roots: Sequence[str], start: Listing) -> Delta:
    """Stop the sandbox's processes, and collect what changed since `start` was listed."""
    await sandbox.quiesce()
    now = await list_files(sandbox, roots)
    changed = [path for path, stamp in now.items() if start.get(path) != stamp]
    deletions = tuple(path for path in start if path not in now)
    if not changed:
        return Delta(b"", deletions)
    pack = "xargs -0 tar -cf - --no-recursion 2>/dev/null"
    _, archives = await sandbox.script(pack, stdin=b"\0".join(changed))
    return Delta(_repack(archives, [sandbox.resolve(root) for root in roots]), deletions)


async def apply_delta(sandbox: Sandbox, delta: Delta) -> None:
    if delta.deletions:
        await sandbox.script("xargs -0 rm -rf", stdin=b"\0".join(delta.deletions))
    if delta.tar:
        await sandbox.unpack(delta.tar)


def _repack(archives: bytes, roots: Sequence[str]) -> bytes:
    """Join archives from a box into one that holds only files, folders and links under roots."""
    prefixes = tuple(root.rstrip("/") + "/" for root in roots)
    packed = io.BytesIO()
    try:
        with (
            tarfile.open(fileobj=io.BytesIO(archives), mode="r:", ignore_zeros=True) as source,
            tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as target,
        ):
            for member in source:
                path = f"/{member.name}/"
                plain = member.isfile() or member.isdir() or member.issym() or member.islnk()
                if plain and not member.sparse and path.startswith(prefixes) and "/../" not in path:
                    target.addfile(member, source.extractfile(member) if member.isfile() else None)
    except tarfile.TarError as error:
        raise SandboxWrecked(f"the sandbox's files cannot be read: {error}") from error
    return packed.getvalue()
