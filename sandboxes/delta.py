"""The difference between a sandbox's files and their starting state, over declared roots.

The starting listing is trusted. All that the box says later is not: whatever it sends, applying
the delta changes nothing outside the roots.
"""

import asyncio
import hashlib
import io
import os
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from posixpath import dirname, normpath

from sandboxes import tree
from sandboxes.errors import SandboxWrecked
from sandboxes.sandbox import Sandbox

MAX_BYTES = 256 << 20
MAX_FILES = 200_000
ROOTS_PER_CALL = 200
IGNORED = (".git", "__pycache__")  # either could make the grader run what the files do not say
CLOCK = "/proc/self/stat"  # new for each process, so its times are the box's present
TICK_SECONDS = 0.011  # file times advance in steps of up to 10 ms
FRESH = 0  # the mtime of a member that was written since the start

Listing = bytes
"""The clock's record, then each file's. They hold change times, which a process cannot set."""

Member = tuple[tarfile.TarInfo, bytes]


@dataclass(frozen=True, slots=True)
class Delta:
    """Paths to delete, then a tar archive to extract. Equal changes give equal deltas."""

    tar: bytes = b""
    deletions: tuple[bytes, ...] = ()

    @classmethod
    def of(cls, members: Iterable[Member], deletions: Iterable[str] = ()) -> "Delta":
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as tar:
            for member, content in sorted(members, key=lambda each: each[0].name.split("/")):
                plain = tarfile.TarInfo(member.name.lstrip("/"))
                plain.type, plain.linkname, plain.size = member.type, member.linkname, len(content)
                plain.mode, plain.mtime = member.mode & 0o1777, member.mtime
                tar.addfile(plain, io.BytesIO(content))
            empty = not packed.tell()
        return cls(b"" if empty else packed.getvalue(), tuple(sorted(map(os.fsencode, deletions))))

    @property
    def digest(self) -> str:
        content = hashlib.sha256(self.tar).digest()
        return hashlib.sha256(content + b"\0".join(self.deletions)).hexdigest()

    @property
    def files(self) -> dict[str, bytes]:
        """The content of each regular file that it writes, by absolute path."""
        return {each.name: content for each, content in tree.members(self.tar) if each.isfile()}

    @property
    def paths(self) -> list[str]:
        """The files and links that it writes."""
        return [each.name for each, _ in tree.members(self.tar) if not each.isdir()]

    @property
    def deleted(self) -> list[str]:
        return [os.fsdecode(path) for path in self.deletions]


async def list_files(sandbox: Sandbox, roots: Sequence[str]) -> Listing:
    """The starting state of the roots."""
    listing = await _list(sandbox, roots)
    clock, _, files = listing.partition(tree.END)
    if tree.parse(clock).ctime in files:  # a second write within this tick would go unseen
        await asyncio.sleep(TICK_SECONDS)
    return listing


async def take_delta(
    sandbox: Sandbox, roots: Sequence[str], start: Listing, *, quiesce: bool = True
) -> Delta:
    """Stop the sandbox's processes, and collect what changed since `start` was listed."""
    if quiesce:
        await sandbox.quiesce()
    began, *before = tree.split(start)
    ended, *after = tree.split(await _list(sandbox, roots)) or [b""]
    lifetime = range(tree.parse(began).mtime, tree.parse(ended).mtime + 2)
    stale = {entry.path: entry for entry in map(tree.parse, set(before).difference(after))}
    changed = set(after).difference(before)
    if not stale and not changed:
        return Delta()
    written = await _collect(sandbox, changed)

    def build() -> Delta:
        folders = {tree.parse(record).path for record in before if record.startswith(b"d")}
        safe = list(_confined(written, {sandbox.resolve(root) for root in roots}, folders))
        for member, _ in safe:
            member.mtime = FRESH if member.mtime in lifetime else member.mtime
            if (old := stale.get(member.name)) and old.kind == _kind(member):
                del stale[member.name]
        return Delta.of(safe, stale.keys() - {"/"})

    return await asyncio.to_thread(build) if len(before) + len(written) > 500 else build()


async def take_files(sandbox: Sandbox, paths: Sequence[str]) -> Delta:
    """What is at and under these paths, changed or not."""
    roots = sorted({sandbox.resolve(path) for path in paths})
    listed: set[bytes] = set()
    for at in range(0, len(roots), ROOTS_PER_CALL):
        some = roots[at : at + ROOTS_PER_CALL]
        listed.update(tree.split(await tree.records(sandbox, *some, *tree.pruning(sandbox))))
    found = await _collect(sandbox, listed)
    links = [each for each in found if each[0].issym() and each[0].name in roots]
    return await asyncio.to_thread(Delta.of, [*links, *_confined(found, set(roots), set())])


async def apply_delta(sandbox: Sandbox, delta: Delta) -> None:
    """Make the changes now, so that whatever was built from the old files is out of date."""
    members = await asyncio.to_thread(list, tree.members(delta.tar))
    compiled = {
        f"{dirname(each.name)}/__pycache__" for each, _ in members if each.name[-3:] == ".py"
    }
    await tree.remove(sandbox, [*delta.deleted, *compiled])
    await tree.extract(sandbox, delta.tar)
    fresh = [(m.name, b"\0" in data) for m, data in members if m.mtime == FRESH and not m.issym()]
    # Sources last: the order in which the agent built and edited is not known.
    if built := [path for path, binary in fresh if binary]:
        await tree.touch(sandbox, built)
        await asyncio.sleep(TICK_SECONDS)
    await tree.touch(sandbox, [path for path, binary in fresh if not binary])


async def _list(sandbox: Sandbox, roots: Sequence[str]) -> Listing:
    starts = [CLOCK, *map(sandbox.resolve, roots)]
    return await tree.records(sandbox, *starts, *tree.pruning(sandbox, *IGNORED))


async def _collect(sandbox: Sandbox, records: set[bytes]) -> list[Member]:
    if len(records) > MAX_FILES:
        raise SandboxWrecked(f"{len(records):,} files changed, and the most is {MAX_FILES:,}")
    wanted = [entry for entry in map(tree.parse, records) if entry.kind in "-dl"]
    _check_size(sum(entry.size for entry in wanted if entry.kind == "-"))
    archives = await tree.pack(sandbox, sorted(entry.path for entry in wanted))
    found = await asyncio.to_thread(list, tree.members(archives))
    _check_size(sum(member.size for member, _ in found))  # the listing may have lied
    return found


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise SandboxWrecked(f"{size >> 20:,} MB changed, and the most is {MAX_BYTES >> 20} MB")


def _confined(members: list[Member], roots: set[str], old_folders: set[str]) -> Iterator[Member]:
    """The members that are reached from a root through real folders alone."""
    by_path = {member.name: (member, content) for member, content in members}
    reachable = roots & {"/"}
    for path in sorted(by_path.keys() | old_folders):  # a folder sorts before what it holds
        if path not in roots and (dirname(path) not in reachable or normpath(path) != path):
            continue
        if path not in by_path:
            reachable.add(path)
            continue
        member, content = by_path[path]
        if member.isdir() or (member.issym() and path in roots):
            reachable.add(path)
        if member.isdir() or member.isfile() or (member.issym() and path not in roots):
            yield member, content


def _kind(member: tarfile.TarInfo) -> str:
    return "d" if member.isdir() else "l" if member.issym() else "-"
