import asyncio
import os
import sys

from mcp.server import MCPServer

server = MCPServer("test", log_level="CRITICAL")


@server.tool()
async def add(a: int, b: int, seconds: float = 0) -> int:
    """Add two numbers."""
    await asyncio.sleep(seconds)
    return a + b


@server.tool()
def crash() -> None:
    os._exit(1)


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
