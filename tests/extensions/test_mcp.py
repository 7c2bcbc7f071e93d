import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from rollout.records.errors import Fault
from rollout.tools.mcp import McpServer
from tests.support.agents import TASK, outputs
from tests.support.engine import tool_call
from tests.support.service import eventually

COMMAND = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
ADD = tool_call("calc_add", a=1, b=2)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_errors_are_shown_and_a_server_that_dies_is_a_fault_and_starts_again(deploy):
    deployment = deploy(mcp_servers={"calc": shlex.join(COMMAND)}, tools=["calc_add", "calc_crash"])
    (episode,) = deployment.play(TASK, tool_call("calc_crash"), "Done.", max_attempts=1)
    assert episode.status == "failed"
    assert "the MCP server 'calc' failed" in episode.cause
    calls = ADD, tool_call("calc_add", a="one", b=2), tool_call("calc_add", a=1, b=2, seconds=60)
    total, wrong, slow = outputs(deployment, *calls, command_timeout=2)
    assert total == "3"
    assert wrong.startswith("Error: ")
    assert "valid integer" in wrong
    assert "timed out" in slow.lower()


@pytest.mark.slow
def test_a_server_is_reached_over_http_and_its_loss_is_a_fault(deploy):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([*COMMAND, str(port)]) as process:
        try:
            eventually(lambda: listening(port), 120)
            deployment = deploy(mcp_servers={"calc": f"http://127.0.0.1:{port}/mcp"})
            assert outputs(deployment, ADD, tools=["calc_add"]) == ["3"]
        finally:
            process.kill()
    (episode,) = deployment.play(TASK, ADD, "Done.", tools=["calc_add"])
    assert episode.status == "failed"
    assert "the MCP server 'calc'" in episode.cause


async def test_a_server_that_cannot_start_is_named():
    with pytest.raises(Fault, match="cannot reach the MCP server 'calc'"):
        async with McpServer("calc", "/no/such/program") as server:
            await server.tools()
