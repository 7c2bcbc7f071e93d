import io
import shlex
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandboxes import delta as deltas
from sandboxes import tree
from sandboxes.delta import Delta, apply_delta, list_files, take_delta
from sandboxes.diff import diff
from sandboxes.errors import SandboxWrecked
from sandboxes.spec import Spec

START = r"""mkdir -p dir/deep gone; seq 9 > text; echo a > dir/deep/a; echo b > gone/b
    echo c > swap; echo same > mode; ln -s /tmp out; printf x > "$(printf 'old\nname')" """
EDITS = r"""sed -i s/5/five/ text; rm -r gone swap out old*; mkdir swap out empty; echo d > swap/d
    mv dir moved; ln -s moved dir; chmod 775 mode; echo e > out/e; ln text hard; mkfifo fifo
    long=$(seq -s- 60)
    for name in "$(printf 'new\nline')" "$(printf 'not\377utf8')" '-rf' ' a|b\n"c" *' "$long"
    do printf 'no newline' > "./$name"; done; rm fifo"""
STATE = """find . ! -name . ! -path './.git*' -exec stat -c '%A %N' {} + | sort
    find . -type f ! -path './.git/*' -exec md5sum {} + | sort; ls /tmp"""


async def changed(pool, spec, command, **options):
    async with pool.open(spec) as sandbox:
        start = await list_files(sandbox, ["."])
        assert (await sandbox.run(command)).exit_code == 0
        delta = await take_delta(sandbox, ["."], start, **options)
        return delta, (await sandbox.run(STATE)).head


async def applied(pool, spec, delta, command=STATE):
    async with pool.open(spec, sealed=False) as sandbox:
        await apply_delta(sandbox, delta)
        return (await sandbox.run(command)).head


async def test_a_delta_makes_a_fresh_sandbox_like_the_agents(pool, image):
    spec = Spec(image=image, setup=START)
    delta, state = await changed(pool, spec, EDITS)
    assert await applied(pool, spec, delta) == state


@pytest.mark.docker
@pytest.mark.parametrize("name", ["local/busybox:1", "unprivileged"])
async def test_it_does_so_with_busybox_and_without_root(docker, images, name):
    spec = Spec(image=images.get(name, name), setup=START)
    delta, state = await changed(docker, spec, EDITS)
    assert await applied(docker, spec, delta) == state


async def test_the_diff_is_one_that_git_applies(local):
    spec = Spec(setup=START)
    delta, state = await changed(local, spec, f"{EDITS}; rmdir empty; chmod 755 mode")
    async with local.open(spec) as sandbox:
        await sandbox.write({"/root/patch": (text := await diff(delta, spec, local))})
        assert (await sandbox.run(f"git apply /root/patch; {STATE}")).head == state
    assert b"-5\n+five\n" in text


async def test_equal_changes_have_one_digest_and_no_change_is_empty(local):
    spec = Spec(files={"a": "1"})
    first, _ = await changed(local, spec, "printf 2 > a; echo 3 > b")
    second, _ = await changed(local, spec, "sleep 1; echo 3 > b; printf 2 > a")
    assert first.digest == second.digest
    assert first.files == {"/workspace/a": b"2", "/workspace/b": b"3\n"}
    assert (await changed(local, spec, "cat a"))[0] == Delta()


async def test_what_was_built_from_old_files_is_out_of_date(local):
    spec = Spec(files={"m.py": "x = 1"}, setup="python3 -c 'import m'; echo old > built")
    edit = "printf 'x = 2' > m.py; printf '\\0' > binary; touch -d 2001-01-01 dated"
    delta, _ = await changed(local, spec, edit)
    look = "python3 -c 'import m; print(m.x)'; ls -t m.py binary built dated; date -r dated +%Y"
    assert await applied(local, spec, delta, look) == b"2\nm.py\nbinary\nbuilt\ndated\n2001\n"


async def test_too_much_is_refused_before_it_is_read(local):
    with pytest.raises(SandboxWrecked, match="102,400 MB changed, and the most is 256 MB"):
        await changed(local, Spec(), "truncate -s 100G big")


async def test_large_files_travel_in_parts(local, monkeypatch):
    monkeypatch.setattr(tree, "BATCH_MB", 1)
    delta, state = await changed(local, Spec(), "head -c 3000000 /dev/urandom > big")
    assert await applied(local, Spec(), delta) == state
    async with local.open(Spec()) as sandbox:
        await apply_delta(sandbox, delta)
        files = await tree.entries(sandbox, "/workspace/big")
        assert await anext(tree.read_batches(sandbox, files)) == delta.files


async def test_a_replaced_tar_cannot_write_outside_the_roots(local):
    forged = io.BytesIO()
    with tarfile.open(fileobj=forged, mode="w") as tar:
        link = tarfile.TarInfo("workspace/link")
        link.type, link.linkname = tarfile.SYMTYPE, "/tmp"
        tar.addfile(link)
        for name in ("tmp/a", "workspace/../tmp/b", "workspace/link/c", "workspace/out/d"):
            tar.addfile(tarfile.TarInfo(name))
    spec = Spec(setup="ln -s /tmp out", env={"PATH": "/root/bin:/usr/bin:/bin"})
    async with local.open(spec) as sandbox:
        start = await list_files(sandbox, ["."])
        await sandbox.write({"x": "", "/root/forged": forged.getvalue()})
        await sandbox.write({"/root/bin/tar": "#!/bin/sh\ncat /root/forged"})
        delta = await take_delta(sandbox, ["."], start)
    assert delta.paths == ["/workspace/link"]
    assert await applied(local, spec, delta, "ls /tmp") == b""


@given(
    st.lists(st.tuples(st.lists(st.sampled_from(["w", "a", "..", ""]), max_size=4), st.booleans()))
)
def test_every_member_is_reached_from_a_root_through_folders(paths):
    members = [(tarfile.TarInfo("/" + "/".join(parts)), b"") for parts, _ in paths]
    for (member, _), (_, folder) in zip(members, paths, strict=True):
        member.type = tarfile.DIRTYPE if folder else tarfile.SYMTYPE
    kept = {member.name: member for member, _ in deltas._confined(members, {"/w"}, {"/w"})}
    for path in kept.keys() - {"/w"}:
        parent, _, name = path.rpartition("/")
        assert name in ("w", "a")
        assert parent == "/w" or kept[parent].isdir()


PATHS = st.lists(st.sampled_from(["a", "b", "c d"]), min_size=1, max_size=2).map("/".join)
STEP = st.builds(
    lambda form, one, other: form.format(shlex.quote(one), shlex.quote(other)),
    st.sampled_from(["mkdir -p {}", "echo {1} > {0}", "rm -r {}", "mv {} {}", "ln -s {} {}"]),
    PATHS,
    PATHS,
)


@settings(max_examples=10)
@given(st.lists(STEP, max_size=6), st.lists(STEP, max_size=6))
async def test_any_edits_are_carried_over(local, before, after):
    spec = Spec(setup="\n".join([*before, "true"]))
    delta, state = await changed(local, spec, "\n".join([*after, "true"]))
    assert await applied(local, spec, delta) == state
