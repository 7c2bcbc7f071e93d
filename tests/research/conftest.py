import pytest

from tests.support.web import serving


@pytest.fixture
def site():
    with serving() as site:
        yield site
