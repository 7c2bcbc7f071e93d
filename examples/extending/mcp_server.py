"""A small MCP server, which rollout.toml attaches. It needs the `mcp` extra."""

from mcp.server import MCPServer

server = MCPServer("units")


@server.tool()
def kilometres(miles: float) -> float:
    """Convert miles to kilometres."""
    return miles * 1.609344


server.run()
