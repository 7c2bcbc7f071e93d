"""Sealing: what is done to a sandbox, and shown about it, before an untrusted command runs."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sandboxes.sandbox import Sandbox


async def seal(sandbox: "Sandbox") -> None:
    from sandboxes.seal.network import prove_closed

    await prove_closed(sandbox)
