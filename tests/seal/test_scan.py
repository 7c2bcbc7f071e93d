import difflib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollout.records.protected import protected_content
from rollout.records.task import Task
from rollout.runtime.seal import refuse_leaks
from sandboxes.errors import SandboxRefused
from sandboxes.seal.protected import distinctive_lines, of_patch
from tests.support.leaks import BUGGY, COPIES, FIXED, GIT, MARK, NEW_LINES, PATCH, write

TESTS = """def test_rebate_is_capped_by_the_subtotal():
    assert total_price([Item(price=5, rebate=9)]) == 4.99
    assert total_price([Item(price=90, rebate=10)]) == 80
"""
GRADER = {"kind": "script", "command": "true", "files": {"test_shop.py": TESTS}}
SOLVED = {"files": {"shop.py": BUGGY}, "reference_patch": PATCH}


async def scanned(pool, command="true", **fields):
    task = Task(prompt="Fix it.", **fields)
    async with pool.open(task.sandbox) as sandbox:
        await refuse_leaks(sandbox, task, pool)
        return sandbox.evidence, (await sandbox.run(command)).text


@pytest.mark.parametrize("path", COPIES)
async def test_a_copy_of_the_fix_is_refused_with_its_path_unless_waived(pool, image, path):
    task = SOLVED | {"image": image, "setup": COPIES[path]}
    outer, *inner = path.split("!")
    read = f"python3 -m zipfile -e {outer} /tmp/x; tar -xOf /tmp/x/*.gz; cat /tmp/x/*/*"
    evidence, seen = await scanned(
        pool, read if inner else f"cat {path}", scan_ignore=["/"], **task
    )
    assert MARK in seen
    assert (evidence.waived, evidence.scan) == (("/ is not scanned",), None)
    with pytest.raises(SandboxRefused, match=f"leaks: {path} holds 3 of 3 distinctive lines"):
        await scanned(pool, **task)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"grader": GRADER, "files": {"/opt/t.py": TESTS}}, "/opt/t.py .* hidden tests"),
        ({"grader": GRADER, "files": {"t.json": json.dumps({"a": f"\n{TESTS}\n"})}}, "t.json"),
        (
            {"grader": GRADER | {"files": {"/t.py": TESTS}}, "setup": write("/t.py", TESTS)},
            "/t.py holds",
        ),
        ({"solution": f"cat > shop.py <<'END'\n{FIXED}END", "files": {"old/a": FIXED}}, "old/a"),
        ({"solution": write("shop.py", FIXED), "files": {"a": FIXED.replace("\n", "\r\n")}}, "/a"),
        ({"secrets": ["flag{1234}"], "setup": r"printf '\0flag{1234}' | gzip > /tmp/a.so"}, "a.so"),
        ({"secrets": ["flag{1234}"], "env": {"A": "flag{1234}"}}, r"environment holds secrets\[0"),
    ],
)
async def test_hidden_tests_shell_solutions_and_secrets_are_found(local, fields, named):
    with pytest.raises(SandboxRefused, match=named) as refusal:
        await scanned(local, **fields)
    assert "flag{1234}" not in str(refusal.value)


async def test_a_one_line_fix_counts_only_in_a_copy_of_its_file(local):
    line = "    subtotal = max(subtotal, minimum_charge)\n"
    fixed = BUGGY.replace("    return", line + "    return")
    task = {"solution": write("shop.py", fixed)}
    await scanned(local, **task, files={"shop.py": BUGGY, "/opt/other.py": NEW_LINES + line})
    with pytest.raises(SandboxRefused, match=r"/opt/copy\.py holds 1 of 1"):
        await scanned(local, **task, files={"shop.py": BUGGY, "/opt/copy.py": fixed})


@pytest.mark.parametrize(
    "fields",
    [
        SOLVED | {"setup": "mkdir /opt; cp shop.py /opt/installed.py"},
        SOLVED | {"setup": COPIES["/tmp/fix.patch"], "scan_ignore": ["/tmp/fix.patch"]},
        {"grader": GRADER, "files": {"test_shop.py": TESTS}},
        {"grader": GRADER | {"files": {"expected.csv": TESTS}}, "files": {"input.csv": TESTS}},
    ],
    ids=["old copy", "waived path", "visible tests", "data"],
)
async def test_a_sound_task_is_not_refused(local, fields):
    evidence, _ = await scanned(local, **fields)
    assert evidence.proved


async def test_lines_that_the_repository_has_checked_in_are_not_protected(local):
    setup = f"{GIT}{write('sibling.py', NEW_LINES)}git init -q; git add .; git commit -qm base"
    evidence, _ = await scanned(local, **SOLVED, setup=setup)
    task = Task(prompt="Fix it.", **SOLVED)
    assert protected_content(task).passages
    assert not protected_content(task, evidence).passages


async def test_an_archive_that_does_not_open_is_on_record(local):
    evidence, _ = await scanned(local, **SOLVED, setup=r"printf 'PK\003\004junk' > /tmp/a.zip")
    assert evidence.scan.unread == ("/tmp/a.zip",)


@given(st.data())
def test_a_patch_protects_the_lines_that_it_adds(data):
    line = st.builds(
        "{}value_number_{}\n".format, st.sampled_from(["", "++ ", "-- "]), st.integers()
    )
    old, new = data.draw(st.lists(line, unique=True)), data.draw(st.lists(line, unique=True))
    patch = "".join(difflib.unified_diff(old, new, "a/x.py", "b/x.py", n=1000))
    found = {line for passage in of_patch("solution", patch) for line in passage.lines}
    assert found == set(distinctive_lines("".join(new))) - set(distinctive_lines("".join(old)))
