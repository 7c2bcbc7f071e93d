import secrets
from functools import partial

import pytest

from tests.support.boxes import EVERYWHERE


@pytest.fixture(scope="module", params=[each.param() for each in EVERYWHERE])
def target(request):
    with request.param.prepared() as target:
        yield target


@pytest.fixture(scope="module")
async def pool(target):
    async with target.pool() as pool:
        yield pool


@pytest.fixture(scope="module")
async def box(pool, target):
    """A sandbox shared by the tests of a module that leave it usable."""
    async with pool.open(target.spec()) as sandbox:
        yield sandbox


@pytest.fixture
async def run(box):
    """Runs commands in the shared sandbox, in a session and a folder of the test's own."""
    name = secrets.token_hex(4)
    run = partial(box.run, session=name)
    await run(f"mkdir {name} && cd {name}")
    return run
