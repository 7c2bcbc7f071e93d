"""The conformance suite for files and folders."""

import io
import random
import tarfile
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandboxes.folders import download, unpack_safely, upload


async def test_c6_a_large_file_goes_in_and_out_byte_for_byte(box):
    content = random.Random(0).randbytes(30 << 20)
    await box.write({"large": content})
    assert await box.read("large") == content


@pytest.mark.parametrize("name", ["-rf", "a b/$(c)'\"", "new\nline", "世界/" + "x" * 200])
async def test_a_name_stays_a_name(box, name):
    await box.write({name: name})
    assert await box.read(name) == name.encode()


async def test_only_a_regular_file_within_the_limit_is_read(box):
    await box.run("mkfifo /tmp/fifo; echo 1234 >/tmp/five")
    for path in ("absent", "/tmp", "/tmp/fifo", "/dev/zero"):
        with pytest.raises(FileNotFoundError, match=path):
            await box.read(path)
    with pytest.raises(OSError, match="larger than 4 bytes"):
        await box.read("/tmp/five", limit=4)


async def test_a_script_that_ignores_its_input_leaves_the_stream_usable(box):
    assert await box.script("exit 5", stdin=b"echo injected\n" * 20_000) == (5, b"")
    assert await box.script("cat", stdin=b"\0\n") == (0, b"\0\n")


async def test_a_folder_goes_in_and_comes_out_without_what_could_harm_the_host(box, tmp_path):
    source, copy = tmp_path / "source", tmp_path / "copy"
    (source / "empty").mkdir(parents=True)
    (source / "data").write_bytes(random.Random(0).randbytes(9 << 20))
    (source / "link").symlink_to("data")
    await upload(box, source, "folder")
    await box.run(
        "cd /workspace/folder; ln -s /etc/passwd out; ln -s .. up; mkfifo fifo; chmod 4777 data",
        session="folder",
    )
    await download(box, "folder", copy)
    assert sorted(path.name for path in copy.iterdir()) == ["data", "empty", "link"]
    assert (copy / "link").read_bytes() == (source / "data").read_bytes()
    assert (copy / "data").stat().st_mode & 0o7777 == 0o755
    with pytest.raises(OSError, match="more than 1,000 bytes"):
        await download(box, "folder", tmp_path / "small", limit=1000)
    with pytest.raises(FileNotFoundError, match="absent"):
        await download(box, "absent", tmp_path / "absent")


PATHS = st.lists(st.sampled_from(["a", "b", "..", ".", "outside"]), min_size=1, max_size=3)
KINDS = st.sampled_from([tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE])


@given(st.lists(st.tuples(KINDS, PATHS, PATHS), max_size=5))
def test_no_archive_reaches_outside_its_folder(tmp_path_factory, members):
    root, archive = tmp_path_factory.mktemp("root"), io.BytesIO()
    (root / "outside").write_text("untouched")
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for kind, name, destination in members:
            member = tarfile.TarInfo("/".join(name))
            member.type, member.linkname = kind, "/".join(destination)
            tar.addfile(member, io.BytesIO())
    archive.seek(0)
    with suppress(OSError):
        unpack_safely(archive, root / "copy", 1 << 20)
    assert sorted(path.name for path in root.iterdir()) == ["copy", "outside"]
    assert ((root / "outside").read_text(), (root / "outside").stat().st_nlink) == ("untouched", 1)
    for path in (root / "copy").rglob("*"):
        assert not path.exists() or path.resolve().is_relative_to(root / "copy")
