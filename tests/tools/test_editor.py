from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollout.records.options import RunOptions
from rollout.tools.editor import editor, insert
from rollout.tools.python import python
from rollout.tools.tool import Call
from sandboxes.pool import Pool
from sandboxes.spec import Spec


@pytest.fixture
async def agent():
    async with Pool("local") as pool, pool.open(Spec()) as sandbox:
        turns = iter(range(100))

        async def use(tool, *, turn=None, **arguments):
            id = f"main/{next(turns) if turn is None else turn}/0"
            options = RunOptions(max_output=200, command_timeout=30)
            return (await tool(Call(id, sandbox, options, None, None), **arguments)).text

        yield SimpleNamespace(use=use, sandbox=sandbox)


async def test_a_file_is_created_edited_and_viewed(agent):
    await agent.use(editor, action="create", path="new/a b.py", text="one\n$(two)\n")
    await agent.use(editor, action="insert", path="new/a b.py", line=1, text="half")
    shown = await agent.use(editor, action="replace", path="new/a b.py", old="$(two)", text="2")
    assert shown.endswith("     1\tone\n     2\thalf\n     3\t2\n")
    shown = await agent.use(editor, action="view", path="new/a b.py", line=2, count=1)
    assert shown == "     2\thalf\n[lines 2 to 2 of 3]"


async def test_an_edit_keeps_the_files_line_ends_encoding_mode_and_links(agent):
    await agent.sandbox.write({"real": b"#!caf\xe9\r\na\r\nb\r\nend"})
    await agent.sandbox.run("ln -s real link")
    await agent.use(editor, action="replace", path="link", old="a\nb", text="c\nd")
    assert await agent.sandbox.read("real") == b"#!caf\xe9\r\nc\r\nd\r\nend"
    assert (await agent.sandbox.run("test -x real -a -L link")).exit_code == 0


async def test_a_resumed_call_gets_its_first_answer_and_edits_once(agent):
    await agent.sandbox.write({"a": "x\n"})
    edit = {"action": "replace", "path": "a", "old": "x", "text": "xx", "turn": 7}
    assert await agent.use(editor, **edit) == await agent.use(editor, **edit)
    assert await agent.sandbox.read("a") == b"xx\n"


async def test_a_mistake_is_explained_and_changes_nothing(agent):
    await agent.sandbox.write({"a": "x\nx\n", "binary": b"\0", "long": "y" * 999})
    for hint, arguments in {
        "lines 1 and 2": {"action": "replace", "path": "a", "old": "x"},
        "does not occur": {"action": "replace", "path": "a", "old": "z"},
        "has 2 lines": {"action": "insert", "path": "a", "line": 3, "text": "z"},
        "no file": {"action": "view", "path": "absent"},
        "binary file": {"action": "view", "path": "binary"},
        "[...]": {"action": "view", "path": "long"},
        "Read-only": {"action": "create", "path": "/usr/new"},
    }.items():
        assert hint in await agent.use(editor, **arguments)
    assert await agent.sandbox.read("a") == b"x\nx\n"


async def test_the_python_tool_says_when_its_variables_are_lost(agent):
    await agent.use(python, code="x = 2")
    assert await agent.use(python, code="x * 3") == "6\n"
    assert "variables are lost" in await agent.use(python, code="import os; os._exit(1)")


@given(st.lists(st.text("ab \f", min_size=1)), st.sampled_from(["\n", "\r\n"]), st.data())
def test_an_insertion_adds_one_line_and_moves_no_other(lines, ending, data):
    after = data.draw(st.integers(0, len(lines)))
    content = "".join(line + ending for line in lines).encode()
    result = insert(content, after, b"new").decode().replace("\r", "").split("\n")
    assert result == [*lines[:after], "new", *lines[after:], ""]
