"""Chooses a backend by name, or for each spec."""

from typing import Literal

from sandboxes.backends import Backend
from sandboxes.backends.docker import DockerBackend
from sandboxes.backends.local import LocalBackend
from sandboxes.errors import SandboxRefused
from sandboxes.spec import Spec

BackendName = Literal["auto", "local", "docker"]


class Backends:
    """`auto` means bubblewrap for a spec with no image, where it works, and otherwise Docker."""

    def __init__(self, choice: BackendName, deployment: str) -> None:
        self._choice = choice
        self._bubblewrap_works: bool | None = None
        self.by_name: dict[str, Backend] = {
            "local": LocalBackend(),
            "docker": DockerBackend(deployment),
        }

    async def choose(self, spec: Spec) -> Backend:
        if self._choice != "auto":
            return self.by_name[self._choice]
        if not spec.image and self._bubblewrap_works is None:
            self._bubblewrap_works = await _probe(LocalBackend())
        return self.by_name["local" if not spec.image and self._bubblewrap_works else "docker"]


async def _probe(backend: Backend) -> bool:
    try:
        await backend.start("probe", Spec())
    except SandboxRefused:
        return False
    finally:
        await backend.stop("probe")
    return True
