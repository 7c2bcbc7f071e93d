from pathlib import Path

import pytest

TOOLS = Path(__file__).with_name("own_tools.py")


@pytest.fixture
def deployment(deploy):
    """A service with a tool, `say`, that needs no command in the sandbox."""
    return deploy(extra_tools=[f"{TOOLS}:say"], tools=["bash", "say"])
