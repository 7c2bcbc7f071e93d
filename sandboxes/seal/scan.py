"""Searches a sealed sandbox's files and archives for protected content, and refuses it on a find.

The files come to the host. What is looked for never enters a box.
"""

import asyncio
from collections.abc import Iterator

from msgspec import Struct, structs

from sandboxes import tree
from sandboxes.errors import SandboxFault, SandboxRefused, SandboxWrecked
from sandboxes.pool import Pool
from sandboxes.sandbox import Sandbox
from sandboxes.seal.archives import INSIDE, MAX_BYTES, expand
from sandboxes.seal.cache import key_of
from sandboxes.seal.evidence import Scan
from sandboxes.seal.index import Index, build_index, list_all, may_have_text, printable
from sandboxes.seal.likeness import Sought
from sandboxes.seal.protected import Protected, lines_of
from sandboxes.seal.stores import find_stores, tracked, within
from sandboxes.spec import Spec

MAX_NAMED = 20  # paths in an error, and unread files in the evidence


class _Find(Struct, frozen=True):
    path: str
    what: str
    lines: frozenset[bytes] = frozenset()  # none for a secret


class _Verdict(Struct, frozen=True):
    scan: Scan
    leaks: tuple[str, ...]


async def scan(sandbox: Sandbox, protected: Protected, pool: Pool) -> None:
    """Add a clean scan to the sandbox's evidence, or raise `SandboxRefused` with the paths."""
    spec = sandbox.spec
    if not (protected.passages or protected.secrets) or "/" in spec.scan_ignore:
        return
    key = key_of("scan", sandbox.evidence.image, spec.digest, protected)
    try:
        verdict = await pool.cache.once(key, _Verdict, _Search(sandbox, protected, pool).run)
    except SandboxWrecked as error:  # no untrusted command has run yet
        raise SandboxFault(str(error)) from error
    if verdict.leaks:
        raise SandboxRefused(
            f"the task leaks: {'; '.join(verdict.leaks)}. "
            "Remove it in `setup`, or list it in `scan_ignore` if the policy is meant to see it"
        )
    sandbox.evidence = structs.replace(sandbox.evidence, scan=verdict.scan)


class _Search:
    def __init__(self, sandbox: Sandbox, protected: Protected, pool: Pool) -> None:
        self._sandbox, self._protected, self._pool = sandbox, protected, pool
        self._given = {
            sandbox.resolve(path): text.encode(errors="replace") if isinstance(text, str) else text
            for path, text in sandbox.spec.files.items()
        }
        self._ignored = [sandbox.resolve(path) for path in sandbox.spec.scan_ignore]
        self._sought: list[Sought] = []
        self._familiar: set[bytes] = set()
        self._unread: list[str] = []

    async def run(self) -> _Verdict:
        sandbox, secrets = self._sandbox, self._protected.secrets
        index = await self._index()
        await self._leave_out_starting_lines()
        if sandbox.spec.setup or secrets:
            listed = await list_all(sandbox)
            # The index knows lines of text. A secret may be in any part of any file.
            files = [f for f in listed if secrets or (may_have_text(f) and not index.has(f))]
            count, finds = len(listed), []
        else:
            files, count = [], len(index.files) + len(self._given)
            finds = await asyncio.to_thread(self._search, self._given)
        if secrets:
            finds += self._search({"the environment": (await sandbox.script("env"))[1]})
        else:
            files += {f for each in self._sought for f in index.holding(each.lines, each.least)}
        self._unread += [*index.unread, *(file.path for file in files if file.size > MAX_BYTES)]
        async for batch in tree.read_batches(sandbox, (f for f in files if f.size <= MAX_BYTES)):
            finds += await asyncio.to_thread(self._search, batch) if batch else []

        leaks = sorted({printable(f"{f.path} holds {f.what}") for f in await self._leaks(finds)})
        found = Scan(
            files=count,
            passages=len(self._sought),
            secrets=len(secrets),
            unread=tuple(sorted(set(map(printable, self._unread)))[:MAX_NAMED]),
            familiar=tuple(sorted(line.decode() for line in self._familiar)),
        )
        return _Verdict(found, tuple(leaks[:MAX_NAMED]))

    async def _index(self) -> Index:
        """That of the image as it comes, from a box of its own."""
        if not (image := self._sandbox.evidence.image) or self._protected.secrets:
            return Index()

        async def build() -> Index:
            async with self._pool.open(Spec(image=self._sandbox.spec.image), sealed=False) as box:
                return await build_index(box)

        return await self._pool.cache.once(key_of("index", image), Index, build)

    async def _leave_out_starting_lines(self) -> None:
        sandbox, passages = self._sandbox, self._protected.passages
        targets = [sandbox.resolve(each.path) if each.path else "" for each in passages]
        contents = self._given
        if sandbox.spec.setup or sandbox.evidence.image:
            contents = await tree.read_files(sandbox, sorted(set(filter(None, targets))))
        # Outside the workdir, a file that is where a hidden test will go is that test.
        starts = {
            path: frozenset(lines_of(contents.get(path, b"")))
            for each, path in zip(passages, targets, strict=True)
            if each.kind == "solution" or path in self._given or within(path, sandbox.spec.workdir)
        }
        known = frozenset[bytes]().union(*starts.values())
        for passage, target in zip(passages, targets, strict=True):
            lines = frozenset(line.encode() for line in passage.lines)
            self._familiar |= lines & known
            if new := lines - known:
                start = starts.get(target, frozenset())
                self._sought.append(Sought(passage.kind, target, new, start))

    def _search(self, files: dict[str, bytes]) -> list[_Find]:
        return [
            find
            for path, content in files.items()
            if not any(within(path, ignored) for ignored in self._ignored)
            for name, member in expand(path, content, self._unread)
            for find in self._finds(name, member)
        ]

    def _finds(self, path: str, content: bytes) -> Iterator[_Find]:
        for number, secret in enumerate(self._protected.secrets):
            if secret.encode() in content:
                yield _Find(path, f"secrets[{number}]")
        lines = lines_of(content) if self._sought else set()
        for each in self._sought:
            if each.is_in(content, lines):
                found = each.lines & lines
                what = f"{len(found)} of {len(each.lines)} distinctive lines of the {each.kind}"
                yield _Find(path, what + f" for {each.target}" * bool(each.target), found)

    async def _leaks(self, finds: list[_Find]) -> list[_Find]:
        """A solution may repeat code that the task's repository has checked in. That is no leak."""
        if not (paths := [find.path for find in finds if find.lines and INSIDE not in find.path]):
            return finds
        layout = await find_stores(self._sandbox)
        own = {path: git for path, git in layout.checkouts.items() if layout.rank(path)[0] <= 1}
        starting = await tracked(self._sandbox, own, paths)
        self._familiar.update(*(find.lines for find in finds if find.path in starting))
        return [find for find in finds if not find.lines or find.path not in starting]
