"""Turns a spec into a sandbox that is ready for its first command."""

import re
import time

from sandboxes.backends.docker import DockerBackend
from sandboxes.errors import SandboxFault, SandboxRefused, SandboxWrecked
from sandboxes.sandbox import SETUP, Sandbox
from sandboxes.seal import proxy, snapshot
from sandboxes.seal.cache import Cache, key_of
from sandboxes.seal.evidence import Evidence
from sandboxes.seal.git import History, prove_history, seal_history
from sandboxes.seal.network import prove_closed
from sandboxes.seal.stores import Layout, find_stores
from sandboxes.spec import Spec

GIT_FILE = re.compile(r"(^|/)(\.git|objects)(/|$)|\.bundle$")
# A committed image pays for itself with this much history, or a set-up this slow.
SNAPSHOT_BYTES = 256 << 10
SNAPSHOT_SECONDS = 5


async def provision(sandbox: Sandbox, *, sealed: bool, cache: Cache = Cache()) -> None:  # noqa: B008
    """Start the box, lay the files over its image, run the set-up and, if asked, seal it."""
    try:
        if sealed:
            await _provision_sealed(sandbox, cache)
        else:
            await _start(sandbox, sandbox.spec.image)
            await _set_up(sandbox)
    except OSError as error:
        raise SandboxRefused(str(error)) from error
    except SandboxWrecked as error:  # no untrusted command has run yet
        raise SandboxFault(str(error)) from error


async def _provision_sealed(sandbox: Sandbox, cache: Cache) -> None:
    spec, backend = sandbox.spec, sandbox.backend
    found = None
    if isinstance(backend, DockerBackend) and (image := await backend.image_id(spec.image)):
        found = await snapshot.find(backend, _origin(spec, image), cache)
    if found and image:
        await _start(sandbox, found.image)
        history = found.history
    else:
        image = await _start(sandbox, spec.image)
        history = await _seal(sandbox, image, cache)
    if not _shapes_history(spec):
        await sandbox.write(spec.files)
    proved = await prove_closed(sandbox)
    if spec.git != "keep":
        proved += await prove_history(sandbox, history)
    sandbox.evidence = Evidence(image, proved, spec.waived, history.repositories, history.removed)


async def _seal(sandbox: Sandbox, image: str, cache: Cache) -> History:
    """Do all that a snapshot saves later boxes, and take one if it is worth it."""
    spec, backend, origin = sandbox.spec, sandbox.backend, _origin(sandbox.spec, image)
    began, idle = time.monotonic(), None
    if spec.setup and isinstance(backend, DockerBackend):
        idle = await snapshot.unsaved(sandbox)
    if _shapes_history(spec):
        await _set_up(sandbox)
    slow = bool(spec.setup) and time.monotonic() - began > SNAPSHOT_SECONDS

    history = History()
    if spec.git != "keep" and (image or _shapes_history(spec)):
        if _shapes_history(spec):  # a set-up need not put its repositories in the same place twice
            layout = await find_stores(sandbox)
        else:
            layout = await cache.once(
                key_of("stores", origin), Layout, lambda: find_stores(sandbox)
            )
        history = await seal_history(sandbox, layout, origin, cache)

    if isinstance(backend, DockerBackend) and (slow or history.source_bytes > SNAPSHOT_BYTES):
        now = await snapshot.unsaved(sandbox)
        if not now[b"mount"] and now <= (idle or now):
            await snapshot.save(backend, sandbox.box, origin, history, cache)
    return history


def _shapes_history(spec: Spec) -> bool:
    """If not, the image is sealed before the files are written, once for all of its tasks."""
    return bool(spec.setup or spec.volumes or any(map(GIT_FILE.search, spec.files)))


def _origin(spec: Spec, image: str) -> str:
    """Names all that decides what a box holds when it is sealed."""
    made_of = spec.digest if _shapes_history(spec) else (spec.git, spec.workdir, spec.env)
    return key_of("origin", image, made_of)


async def _start(sandbox: Sandbox, image: str | None) -> str:
    changes = {"image": image, "env": proxy.VARIABLES | sandbox.spec.env}
    return await sandbox.backend.start(sandbox.box, sandbox.spec.model_copy(update=changes))


async def _set_up(sandbox: Sandbox) -> None:
    spec = sandbox.spec
    await sandbox.write(spec.files)
    if spec.setup:
        async with proxy.allow(sandbox, spec.setup_hosts):
            result = await sandbox.run(spec.setup, session=SETUP, timeout=spec.setup_timeout)
        if result.exit_code:
            how = "timed out" if result.timed_out else f"exited with {result.exit_code}"
            raise SandboxRefused(f"the set-up {how}: {result.text[-2000:]}")
        await sandbox.forget()  # its text may spell the answer
