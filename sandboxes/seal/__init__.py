"""Sealing: what is done to a sandbox, and shown about it, before an untrusted command runs."""

from sandboxes.sandbox import Sandbox
from sandboxes.seal.network import prove_closed


async def seal(sandbox: Sandbox) -> None:
    await prove_closed(sandbox)
