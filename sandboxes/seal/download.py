"""Copies a sandbox's git stores to the same paths under a folder of the host."""

import asyncio
import re
from pathlib import Path
from posixpath import join, normpath

from sandboxes import tree
from sandboxes.errors import SandboxRefused
from sandboxes.sandbox import Sandbox
from sandboxes.seal.mirror import Mirror

MAX_BYTES = 2 << 30
# The only files that the host's git is given, by their path in a folder of objects and in a store.
OBJECTS = re.compile(r"(pack|[0-9a-f]{2})/[^/]+")
STORE = re.compile(
    rf"objects/{OBJECTS.pattern}|refs/.+|packed-refs|shallow|config"
    r"|(worktrees/[^/]+/)?(HEAD|index|sharedindex\.\w+)"
)


class Download:
    def __init__(self, sandbox: Sandbox, root: Path) -> None:
        self._sandbox, self.root = sandbox, root
        self.borrowed: set[str] = set()  # folders of objects that stores use beside their own
        self.size = 0

    async def store(self, store: str, objects: str, present: list[tree.Entry]) -> Mirror:
        """Copy a store, whose folder of objects may be a link, and all that it borrows from."""
        await self._copy(store, STORE, present)
        folders = [objects]
        for folder in folders:  # which grows
            if folder != f"{store}/objects" and folder not in self.borrowed:
                self.borrowed.add(folder)
                await self._copy(folder, OBJECTS, await tree.entries(self._sandbox, folder))
            folders += [each for each in await self._alternates(folder) if each not in folders]
        config = self.root / store[1:] / "config"
        settings = config.read_text(errors="replace") if config.exists() else ""
        alternates = [self.root / each[1:] for each in folders if each != f"{store}/objects"]
        return Mirror(store, config.parent, settings, alternates)

    async def _alternates(self, objects: str) -> list[str]:
        found = await tree.read_files(self._sandbox, [f"{objects}/info/alternates"])
        lines = b"".join(found.values()).decode(errors="replace").splitlines()
        return [normpath(join(objects, line)) for line in lines if line and line[0] != "#"]

    async def _copy(self, folder: str, wanted: re.Pattern[str], entries: list[tree.Entry]) -> None:
        inside = (each for each in entries if each.path.startswith(f"{folder}/"))
        files = [e for e in inside if e.kind == "-" and wanted.fullmatch(e.path, len(folder) + 1)]
        self.size += sum(each.size for each in files)
        if self.size > MAX_BYTES:
            raise SandboxRefused(f"the git history is over {MAX_BYTES >> 30} GB, with {folder}")
        async for batch in tree.read_batches(self._sandbox, files):
            await asyncio.to_thread(self._save, batch)

    def _save(self, batch: dict[str, bytes]) -> None:
        for path, content in batch.items():
            file = self.root / normpath(path).lstrip("/")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
