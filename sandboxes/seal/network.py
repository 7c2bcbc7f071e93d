"""The proof that a sandbox has no way out."""

from sandboxes.errors import SandboxRefused
from sandboxes.sandbox import Sandbox


async def prove_closed(sandbox: Sandbox) -> None:
    """Refuse a sandbox whose kernel knows a route through anything but loopback."""
    _, routes = await sandbox.script("cat /proc/net/route")
    header, *rows = routes.decode(errors="replace").splitlines() or [""]
    if rows or not header.startswith("Iface"):
        raise SandboxRefused(f"the sandbox's network is not closed: {rows or header}")
