"""Decides what each git store may keep, and builds it anew from that. All of it runs on the host.

Commits are chosen by ancestry, never by date. The checkout that the task is about keeps what its
HEAD reaches. Any other copy of the same history follows it, and may keep no more.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from posixpath import dirname

from sandboxes.errors import SandboxRefused
from sandboxes.seal.evidence import MAX_COMMIT_IDS, Repository
from sandboxes.seal.mirror import Mirror
from sandboxes.seal.stores import Layout, within


@dataclass(frozen=True, slots=True)
class Head:
    """A checkout of a store, or the HEAD of a store that has none."""

    mirror: Mirror
    checkout: str | None
    git: str  # its git directory: the store, or a folder in the store's `worktrees`
    branch: str
    commit: str


@dataclass(slots=True)
class Plan:
    """What one store keeps."""

    mirror: Mirror
    rank: tuple[int, int]
    allowed: set[str]
    heads: list[Head] = field(default_factory=list)
    squash: bool = False
    tree: str = ""  # of the one commit that squashing leaves
    shallow: bool = False  # a submodule is squashed without changing the id that its parent records


def plan(
    layout: Layout, mirrors: list[Mirror], source: Path, *, squash: bool
) -> tuple[list[Plan], list[str]]:
    """The stores to build anew, and the checkouts and stores that cannot stay."""
    plans: dict[str, Plan] = {}
    removed: list[str] = []
    heads = [head for mirror in mirrors for head in _heads(layout, mirror, source)]
    for head in sorted(heads, key=lambda each: layout.rank(each.checkout)):
        store, rank = head.mirror, layout.rank(head.checkout)
        leader = plans.get(store.path) or _leader(store, rank, list(plans.values()))
        if leader is None:
            allowed = {head.commit} - {""} if squash else store.ancestors(head.commit)
            nested = "/modules/" in store.path
            plans[store.path] = Plan(
                store,
                rank,
                allowed,
                [head],
                squash=squash and not nested,
                shallow=squash and nested,
            )
        elif not squash and (head.commit in leader.allowed or not head.commit):
            follower = Plan(store, rank, leader.allowed & store.commits)
            plans.setdefault(store.path, follower).heads.append(head)
        elif head.git == store.path and store.path in plans:
            if head.checkout:
                raise SandboxRefused(f"{head.checkout} is checked out at a commit that is stripped")
            first = leader.heads[0]
            leader.heads.append(Head(store, None, head.git, first.branch, first.commit))
        else:
            removed += [head.git, *filter(None, [head.checkout])]
    vital = [layout.workdir, *(path for path, each in plans.items() if each.rank[0] == 0)]
    for path in removed:
        if any(within(each, path) for each in vital):
            raise SandboxRefused(f"{path} is checked out at a commit that is stripped")
    kept = [
        each for each in plans.values() if not any(within(each.mirror.path, r) for r in removed)
    ]
    return kept, removed


def _heads(layout: Layout, mirror: Mirror, source: Path) -> list[Head]:
    places: list[tuple[str | None, str]] = [
        (checkout, git)
        for checkout, git in layout.checkouts.items()
        if git == mirror.path or dirname(git) == f"{mirror.path}/worktrees"
    ]
    if all(git != mirror.path for _, git in places):
        places.append((None, mirror.path))
    return [Head(mirror, folder, git, *mirror.head(source / git[1:])) for folder, git in places]


def _leader(store: Mirror, rank: tuple[int, int], plans: list[Plan]) -> Plan | None:
    related = (each for each in plans if not each.mirror.commits.isdisjoint(store.commits))
    return next((each for each in related if each.rank < rank), None)


def rebuild(plan: Plan, source: Path, target: Path) -> Repository:
    """Write the new store's files under `target`, and check every object that it holds."""
    mirror, base = plan.mirror, plan.heads[0].commit
    folder = target / mirror.path[1:]
    head = base
    if plan.tree:
        (head,) = mirror.git("commit-tree", "-m", "Initial commit", plan.tree)
    if plan.squash or plan.shallow:
        refs = {each.branch: head for each in plan.heads if each.branch and head}
    else:
        refs = {ref: name for ref, (name, to) in mirror.refs.items() if to in plan.allowed}
    if plan.shallow:
        (mirror.folder / "shallow").write_text(f"{base}\n" if base else "")

    commits = [head if plan.squash else each.commit for each in plan.heads]
    tips = sorted({*commits, *refs.values()} - {""})
    kept = mirror.pack(tips, folder / "objects")
    kept_commits = {name for name, kind in kept.items() if kind == "commit"}
    if kept.keys() != mirror.reachable(tips) or not kept_commits <= plan.allowed | {head}:
        raise SandboxRefused(f"cannot seal {mirror.path}: the new store holds other objects")

    for name in ("objects/info", "refs/heads", "refs/tags"):
        (folder / name).mkdir(parents=True)
    _write(folder / "packed-refs", [f"{name} {ref}" for ref, name in refs.items()])
    if (shallow := mirror.folder / "shallow").exists():
        _write(folder / "shallow", sorted(kept_commits & set(shallow.read_text().split())))
    for each, commit in zip(plan.heads, commits, strict=True):
        _write(target / each.git[1:] / "HEAD", [f"ref: {each.branch}" if each.branch else commit])
        if each.checkout:
            _index(mirror, commit, source / each.git[1:] / "index", target / each.git[1:] / "index")

    stripped = mirror.commits - kept_commits
    return Repository(
        path=mirror.path,
        head=head,
        kept_commits=len(kept_commits),
        stripped_commits=len(stripped),
        stripped_objects=len(mirror.objects.keys() - kept.keys()),
        stripped_refs=len(mirror.refs.keys() - refs.keys()),
        stripped_ids=_nearest(mirror, stripped, base),
    )


def _index(mirror: Mirror, commit: str, old: Path, new: Path) -> None:
    """Make an index that names no stripped object, unless the old one does as well.

    The old one is better, since it spares `git status` from reading every file.
    """
    if commit and old.exists() and not any(old.parent.glob("sharedindex.*")):
        with suppress(SandboxRefused):
            mirror.git("diff-index", "--cached", "--quiet", commit, GIT_INDEX_FILE=str(old))
            return
    mirror.git("read-tree", commit or "--empty", GIT_INDEX_FILE=str(new))


def _nearest(mirror: Mirror, commits: set[str], base: str) -> tuple[str, ...]:
    if len(commits) <= MAX_COMMIT_IDS or not base:
        return tuple(sorted(commits)[:MAX_COMMIT_IDS])
    dated = mirror.git("rev-list", "--no-walk", "--timestamp", "--stdin", lines=[base, *commits])
    times = {name: int(time) for time, name in map(str.split, dated)}
    return tuple(sorted(commits, key=lambda name: abs(times[name] - times[base]))[:MAX_COMMIT_IDS])


def _write(path: Path, lines: list[str]) -> None:
    if lines:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{line}\n" for line in lines), errors="surrogateescape")
