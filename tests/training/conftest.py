import itertools

import pytest

from tests.support.models import tokenizer_of
from tests.support.weights import UpdatableEngine, checkpoint


@pytest.fixture
def engine(model):
    with UpdatableEngine(tokenizer_of(model)) as engine:
        yield engine


@pytest.fixture
def second_engine(model):
    with UpdatableEngine(tokenizer_of(model)) as engine:
        yield engine


@pytest.fixture
def save(tmp_path):
    """Writes the checkpoints "v1", "v2" and so on, where the service may load them."""
    numbers = itertools.count(1)

    def write(name=None, *, folder=None, adapter=False):
        name = name or f"v{next(numbers)}"
        return checkpoint(tmp_path / "home/checkpoints" / (folder or name), name, adapter=adapter)

    return write
