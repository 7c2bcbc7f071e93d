"""Where a sandbox holds git history. It needs no git in the box."""

import os
from pathlib import Path, PurePosixPath

from msgspec import Struct

from sandboxes import tree
from sandboxes.errors import SandboxRefused
from sandboxes.sandbox import Sandbox

FIND = Path(__file__).with_name("stores.sh").read_text()


class Layout(Struct, frozen=True):
    workdir: str  # with links resolved, like every path here
    stores: dict[str, str]  # each git directory that has objects, and the folder of those
    checkouts: dict[str, str]  # each working tree, and its git directory
    strays: dict[str, str]  # bundles, and folders of objects that have no repository

    def rank(self, checkout: str | None) -> tuple[int, int]:
        """Lowest for the checkout that the task is most likely about; highest for a bare store."""
        if checkout is None:
            return 3, 0
        if within(self.workdir, checkout):
            return 0, -len(checkout)
        return (1 if within(checkout, self.workdir) else 2), 0


def within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


async def find_stores(sandbox: Sandbox) -> Layout:
    _, output = await sandbox.script(FIND, *tree.pruning(sandbox))
    try:
        *fields, end = output.decode().split("\0")
    except UnicodeDecodeError as error:
        raise SandboxRefused(f"the path of a repository is not UTF-8: {error}") from None
    if end != "end\n":
        raise SandboxRefused(f"cannot search the sandbox for repositories: {end[:500]}")
    found: dict[str, dict[str, str]] = {"workdir": {}, "store": {}, "checkout": {}, "stray": {}}
    for kind, path, real in sorted(zip(fields[::3], fields[1::3], fields[2::3], strict=True)):
        found[kind][path] = real
    (workdir,) = found["workdir"].values()
    return Layout(workdir, found["store"], found["checkout"], found["stray"])


async def tracked(sandbox: Sandbox, checkouts: dict[str, str], paths: list[str]) -> set[str]:
    """Those of the paths that are in the index of one of the checkouts."""
    found = set()
    for folder, git in checkouts.items():
        if inside := [path for path in paths if within(path, folder) and not within(path, git)]:
            index = b"".join((await tree.read_files(sandbox, [f"{git}/index"])).values())
            for path in inside:
                name = os.fsencode(PurePosixPath(path).relative_to(folder))
                if b"%c%s\0" % (len(name) % 256, name) in index:  # an entry's length and name
                    found.add(path)
    return found
