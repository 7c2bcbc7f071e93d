import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandboxes.errors import SandboxRefused
from sandboxes.seal.git import History, prove_history
from sandboxes.seal.history import plan, rebuild
from sandboxes.seal.mirror import Mirror
from sandboxes.seal.stores import Layout
from sandboxes.spec import Spec
from tests.support.leaks import BACK, BUGGY, DIG, GIT, GIT_LEAKS, HISTORY, UPSTREAM, write


async def output(pool, command, **fields):
    async with pool.open(Spec(**fields)) as sandbox:
        return (await sandbox.run(command)).text.strip()


@pytest.mark.parametrize("channel", GIT_LEAKS)
async def test_a_later_commit_leaks_if_kept_and_not_by_default(pool, image, channel):
    setup = GIT_LEAKS[channel]
    assert await output(pool, DIG, image=image, setup=setup, git="keep") != "0"
    sound = "git fsck --no-dangling && git status --porcelain && git submodule -q foreach git fsck"
    assert await output(pool, f"{sound}; {DIG}", image=image, setup=setup) == "0"


async def test_past_history_leaks_by_default_and_not_if_squashed(pool, image):
    setup = f"{GIT}{HISTORY}{write('shop.py', BUGGY)}git commit -qam 'break it'"
    assert await output(pool, DIG, image=image, setup=setup) != "0"
    command = f"git log --format=%s; git status --porcelain; git tag; {DIG}"
    assert (
        await output(pool, command, image=image, setup=setup, git="squash") == "Initial commit\n0"
    )


async def test_squashing_takes_in_a_bug_that_the_setup_did_not_commit(local):
    odd = "ln -s shop.py link; echo x > 'a\"b\tc'; git add .; git commit -qm more; rm .gitignore\n"
    setup = GIT + HISTORY + odd + write("shop.py", BUGGY)
    command = f"git status --porcelain; git ls-files | wc -l; {DIG}"
    assert await output(local, command, setup=setup, git="squash") == "3\n0"


async def test_a_squashed_submodule_keeps_the_id_that_its_parent_records(local):
    command = "git status --porcelain; git -C lib log --format=%s"
    assert await output(local, command, setup=GIT_LEAKS["submodule"], git="squash") == "base"


@pytest.mark.parametrize("init", ["git init -q", "git init -q --object-format=sha256"])
async def test_the_base_its_tags_and_built_files_survive(local, init):
    history = HISTORY.replace("git init -q", init)
    setup = f"{GIT}{history}git tag v2.0\n{BACK}mkdir build; echo built > build/out"
    look = "git rev-parse HEAD; git describe; git branch; git status --porcelain; cat build/out"
    before = await output(local, look, setup=setup, git="keep")
    async with local.open(Spec(setup=setup)) as sandbox:
        assert (await sandbox.run(look)).text.strip() == before
        assert (await sandbox.run("git tag; git commit -q --allow-empty -m x")).text == "v1.0\n"
        (repository,) = sandbox.evidence.repositories
    fix = await output(local, "git rev-parse v2.0", setup=setup, git="keep")
    assert (repository.head, repository.stripped_ids) == (before.split()[0], (fix,))
    assert (repository.kept_commits, repository.stripped_refs) == (2, 1)


@pytest.mark.parametrize(
    ("setup", "command", "expected"),
    [
        ("git init -q; echo a > a; git add a", "git status --porcelain", "?? a"),
        (
            f"{UPSTREAM}git clone -q --depth 2 file:///opt/up .\n{BACK}",
            "git log --format=%s",
            "base",
        ),
        (
            f"{HISTORY}{BACK}git clone -q --bare . /opt/o.git; git remote add origin /opt/o.git",
            "git commit -q --allow-empty -m new; git push -q origin main; git fsck && echo pushed",
            "pushed",
        ),
        (
            f"{HISTORY}git clone -q --bare . data.git; git add .; git commit -qm fixture",
            "git status --porcelain; git -C data.git log --format=%s -1",
            "fix the total",
        ),
        (
            f"mkdir -p /opt/up; cd /opt/up\n{HISTORY}git clone -q --bare . /opt/b.git; cd /\n"
            "rm -rf /opt/up; git -C /opt/b.git worktree add -q --detach /workspace HEAD~",
            f"cd /workspace; git status --porcelain; git log --format=%s -1; {DIG}",
            "base\n0",
        ),
    ],
    ids=["no commit", "shallow", "an origin to push to", "checked in", "worktree of a bare store"],
)
async def test_unusual_repositories_still_work(local, setup, command, expected):
    assert await output(local, f"cd /workspace; {command}", setup=GIT + setup) == expected


async def test_a_store_cannot_run_its_configuration_on_the_host(local, tmp_path):
    hook = f"git config core.fsmonitor 'touch {tmp_path}/ran'"
    assert await output(local, "git config core.fsmonitor", setup=GIT + HISTORY + hook)
    assert not list(tmp_path.iterdir())


async def test_a_store_that_cannot_be_sealed_is_refused(local):
    with pytest.raises(SandboxRefused, match=r"cannot seal /workspace/\.git"):
        await output(local, "true", setup=f"{GIT}{HISTORY}echo 1234 > .git/HEAD")


async def test_the_proof_fails_for_a_store_with_anything_else_in_it(local):
    async with local.open(Spec(setup=GIT + HISTORY)) as sandbox:
        files = (await sandbox.run("find /workspace/.git -type f")).head.split()
        history = History(sandbox.evidence.repositories, files=frozenset(files))
        await prove_history(sandbox, history)
        await sandbox.run("echo more | git hash-object -w --stdin")
        with pytest.raises(SandboxRefused, match="did not hold"):
            await prove_history(sandbox, history)


@settings(max_examples=15)
@given(st.data())
def test_exactly_the_ancestors_are_kept_whatever_the_graph_and_dates(tmp_path_factory, data):
    root, stream, reaches = tmp_path_factory.mktemp("graph"), "", {}
    for number in range(1, data.draw(st.integers(1, 12)) + 1):
        parents = data.draw(st.sets(st.sampled_from([0, *reaches]), max_size=2)) - {0}
        reaches[number] = {number}.union(*(reaches[parent] for parent in parents))
        stream += f"commit refs/tags/{number}\nmark :{number}\n"
        stream += f"committer a <a@b> {data.draw(st.integers(1, 10**9))} +0000\ndata 0\n"
        stream += "".join(f"{w} :{p}\n" for w, p in zip(("from", "merge"), parents, strict=False))
        stream += f"M 644 inline file\ndata <<END\n{number}\nEND\n"
    base, store = data.draw(st.sampled_from(list(reaches))), root / "source/r.git"
    subprocess.run(["git", "init", "-q", "--bare", store], check=True)
    subprocess.run(
        ["git", "-C", store, "fast-import", "--quiet"], input=stream.encode(), check=True
    )
    mirror = Mirror("/r.git", store, "", [])
    (store / "HEAD").write_text(mirror.refs[f"refs/tags/{base}"][0])

    layout = Layout("/", {"/r.git": "/r.git/objects"}, {}, {})
    (only,), _ = plan(layout, [mirror], root / "source", squash=False)
    rebuild(only, root / "source", root / "target")

    sealed = Mirror("/r.git", root / "target/r.git", "", [])
    blobs = [name for name, kind in sealed.objects.items() if kind == "blob"]
    assert set(map(int, sealed.git("show", *blobs))) == reaches[base]
    assert {int(ref.rpartition("/")[2]) for ref in sealed.refs} == reaches[base]
