"""Replaces each git store in a sandbox with one that holds only what its policy allows."""

import asyncio
import os
import re
import tarfile
import tempfile
from pathlib import Path
from posixpath import dirname, join

from msgspec import Struct

from sandboxes import tree
from sandboxes.delta import Delta, Member
from sandboxes.errors import SandboxRefused
from sandboxes.sandbox import Sandbox
from sandboxes.seal.cache import Cache, key_of
from sandboxes.seal.download import Download
from sandboxes.seal.evidence import Repository
from sandboxes.seal.history import Head, plan, rebuild
from sandboxes.seal.stores import Layout, tracked, within

STATE = Path(__file__).with_name("state.sh").read_text()
# All else in a git directory goes, be it a reflog, a stash or a file that git does not know.
STAYS = re.compile(
    r"config(\.worktree)?|commondir|gitdir|locked|description|index|hooks(/.*)?"
    r"|info(/(exclude|attributes|sparse-checkout))?"
)


class History(Struct, frozen=True):
    """A sandbox's git history once it is sealed."""

    repositories: tuple[Repository, ...] = ()
    removed: tuple[str, ...] = ()
    files: frozenset[bytes] = frozenset()  # all that the stores hold
    source_bytes: int = 0


class _Seal(Struct, frozen=True):
    history: History
    delta: Delta


async def seal_history(sandbox: Sandbox, layout: Layout, origin: str, cache: Cache) -> History:
    """Boxes of one `origin` whose stores have the same content share the work."""
    if not layout.stores and not layout.strays:
        return History()
    _, state = await sandbox.script(STATE, *layout.stores, *layout.strays)
    key = key_of("git", origin, sandbox.spec.git, layout, sorted(re.split(rb"[\0\n]", state)))
    seal = await cache.once(key, _Seal, lambda: _build(sandbox, layout))
    await tree.remove(sandbox, seal.delta.deleted)
    await tree.extract(sandbox, seal.delta.tar)
    return seal.history


async def prove_history(sandbox: Sandbox, history: History) -> tuple[str, ...]:
    if not (paths := [*(each.path for each in history.repositories), *history.removed]):
        return ("there is no git history beside what the starting tree has checked in",)
    _, found = await sandbox.script('find -H "$@" ! -type d -print0 2>/dev/null', *paths)
    if wrong := set(found.split(b"\0")[:-1]) ^ history.files:
        raise SandboxRefused(f"the git seal did not hold, at {min(wrong).decode(errors='replace')}")
    return ("each git store holds only the pack that was built from its allowed commits",)


async def _build(sandbox: Sandbox, layout: Layout) -> _Seal:
    # A repository or a bundle that is checked in is a test's data, and part of the starting tree.
    marks = {f"{store}/HEAD": store for store in layout.stores} | {s: s for s in layout.strays}
    fixtures = {marks[path] for path in await tracked(sandbox, layout.checkouts, list(marks))}
    stores = [store for store in layout.stores if store not in fixtures]
    present = list(set(await tree.entries(sandbox, *stores))) if stores else []
    with tempfile.TemporaryDirectory(prefix="seal-") as scratch:
        source, target = Path(scratch, "source"), Path(scratch, "target")
        download = Download(sandbox, source)
        mirrors = [await download.store(store, layout.stores[store], present) for store in stores]
        squash = sandbox.spec.git == "squash"
        plans, removed = await asyncio.to_thread(plan, layout, mirrors, source, squash=squash)
        for each in plans:
            if each.squash:
                each.tree = await _working_tree(sandbox, each.heads[0], source)
        repositories = [await asyncio.to_thread(rebuild, each, source, target) for each in plans]

        strays = (layout.strays.keys() - fixtures) | download.borrowed
        removed = sorted({*removed, *strays} - {f"{store}/objects" for store in layout.stores})
        gits = {head.git for each in plans for head in each.heads}
        delta, files = await asyncio.to_thread(_replacement, target, gits, present, removed)
    return _Seal(History(tuple(repositories), tuple(removed), files, download.size), delta)


async def _working_tree(sandbox: Sandbox, head: Head, source: Path) -> str:
    """A tree of the tracked files as they are now: HEAD may still have what a set-up took out."""
    index = source / head.git[1:] / "index"
    if not head.checkout or not index.exists():
        return f"{head.commit}^{{tree}}" if head.commit else ""
    staged = await asyncio.to_thread(head.mirror.staged, index)
    paths = {join(head.checkout, name): name for name in staged}
    listed = await tree.entries(sandbox, head.checkout, *tree.pruning(sandbox, ".git"))
    found = [each for each in listed if each.path in paths]
    kept = {paths[e.path]: staged[paths[e.path]] for e in found if e.kind != "-"}  # links, modules
    async for batch in tree.read_batches(sandbox, (each for each in found if each.kind == "-")):
        blobs = await asyncio.to_thread(head.mirror.add_blobs, list(batch.values()))
        for path, blob in zip(batch, blobs, strict=True):
            kept[paths[path]] = "100755" if staged[paths[path]][0] == "100755" else "100644", blob
    return await asyncio.to_thread(head.mirror.write_tree, kept)


def _replacement(
    target: Path, gits: set[str], present: list[tree.Entry], removed: list[str]
) -> tuple[Delta, frozenset[bytes]]:
    """The delta that puts the new git directories in place, and the files that they then hold."""
    written = {each[0].name: each for git in gits for each in _members(target, git)}
    files = {path for path, (member, _) in written.items() if member.isfile()}
    deletions = set(removed)
    for entry in sorted(present, key=lambda each: each.path):
        gone = dirname(entry.path) in deletions or any(within(entry.path, r) for r in removed)
        if gone or not _stays(entry.path, gits):
            deletions.add(entry.path)
        elif entry.kind != "d":
            files.add(entry.path)
    topmost = (path for path in deletions if dirname(path) not in deletions)
    return Delta.of(written.values(), topmost), frozenset(map(os.fsencode, files))


def _stays(path: str, gits: set[str]) -> bool:
    if any(within(git, path) for git in gits):
        return True
    git = max((each for each in gits if within(path, each)), key=len, default=None)
    return bool(git and STAYS.fullmatch(path, len(git) + 1))


def _members(root: Path, folder: str) -> list[Member]:
    found = []
    for path in (root / folder[1:]).rglob("*"):
        member = tarfile.TarInfo(f"/{path.relative_to(root)}")
        member.mtime = int(path.stat().st_mtime)
        if path.is_dir():
            member.type, member.mode = tarfile.DIRTYPE, 0o755
        found.append((member, b"" if path.is_dir() else path.read_bytes()))
    return found
