import secrets
from functools import partial

import pytest

from sandboxes.kernel import LOST, run_cell
from tests.support.boxes import DOCKER, LOCAL, on

pytestmark = on(LOCAL, DOCKER)


@pytest.fixture
def cell(box):
    return partial(run_cell, box, session=secrets.token_hex(4))


async def test_variables_last_within_a_session(cell):
    await cell("import pickle\nclass Point: x = 'é$$'")
    assert (await cell("pickle.loads(pickle.dumps(Point())).x")).text == "'é$$'\n"
    assert "NameError" in (await cell("Point", session="other")).text


async def test_output_of_every_kind_comes_in_order(cell):
    result = await cell("import os, sys\nprint(1); os.system('echo 2'); print(3, file=sys.stderr)")
    assert result.text == "1\n2\n3\n"


async def test_an_error_shows_the_cells_own_lines(cell):
    result = await cell("kept = 1\n1 / 0")
    assert result.exit_code == 1
    assert "1 / 0" in result.text
    assert ".shell" not in result.text
    for code in ("if", "input()", "exit(3)"):
        assert (await cell(code)).exit_code == 1
    assert (await cell("kept")).text == "1\n"


async def test_an_interrupt_keeps_the_variables(cell):
    await cell("n = 0")
    result = await cell("print('begun')\nwhile True: n += 1", timeout=0.5)
    assert result.timed_out
    assert result.text.startswith("begun\n")
    assert (await cell("n > 0")).text == "True\n"


async def test_a_crash_is_reported_and_a_new_python_starts(cell):
    await cell("kept = 1")
    assert (await cell("import os; os._exit(0)")).exit_code == LOST
    assert (await cell("'kept' in dir()")).text == "False\n"


async def test_a_cell_runs_once_per_id(cell):
    await cell("n = 0")
    for _ in range(2):
        assert (await cell("n += 1\nn", id="cell")).text == "1\n"
