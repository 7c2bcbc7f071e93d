"""Sealed boxes, committed as Docker images, from which later boxes start.

What was stripped is still in a lower layer, under a whiteout. Reaching it takes a capability that
each box is shown not to have.
"""

import logging
from collections import Counter
from pathlib import Path

from msgspec import Struct

from sandboxes.backends.docker import DockerBackend
from sandboxes.errors import SandboxFault
from sandboxes.sandbox import Sandbox
from sandboxes.seal.cache import Cache, key_of
from sandboxes.seal.git import History

log = logging.getLogger(__name__)

REPOSITORY = "sealed-sandbox"
MAX_IMAGES = 512
LEDGER = key_of("snapshots")
UNSAVED = Path(__file__).with_name("unsaved.sh").read_text()


class Snapshot(Struct, frozen=True):
    image: str  # its id
    history: History


async def find(docker: DockerBackend, key: str, cache: Cache) -> Snapshot | None:
    snapshot = await cache.get(key, Snapshot)
    return snapshot if snapshot and await docker.image_id(snapshot.image) else None


async def unsaved(sandbox: Sandbox) -> Counter[bytes]:
    """How many processes and mounts a box has. An image holds neither."""
    return Counter((await sandbox.script(UNSAVED))[1].split())


async def save(docker: DockerBackend, box: str, key: str, history: History, cache: Cache) -> None:
    """Commit the box, unless another is being committed for this key. Failing only costs time."""
    if (lock := cache.lock(key)).locked():
        return
    try:
        async with lock:
            if await find(docker, key, cache):
                return
            await docker.commit(box, tag := f"{REPOSITORY}:{key}")
            await cache.put(key, Snapshot(await docker.image_id(tag) or tag, history))
        async with cache.lock(LEDGER):
            tags = [each for each in await cache.get(LEDGER, list[str]) or [] if each != tag]
            await cache.put(LEDGER, [*tags, tag][-MAX_IMAGES:])
            for oldest in [*tags, tag][:-MAX_IMAGES]:
                await docker.remove_image(oldest)
    except SandboxFault as error:
        log.warning("cannot keep a sealed image: %s", error)
