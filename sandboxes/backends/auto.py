"""Chooses a backend by name, or for each spec."""

import asyncio
from typing import Literal

from sandboxes.backends import Backend, Tenant
from sandboxes.backends.local import LocalBackend
from sandboxes.config import Config
from sandboxes.errors import SandboxFault, SandboxRefused
from sandboxes.spec import Spec

BackendName = Literal["auto", "local", "docker", "kubernetes"]


class Backends:
    """`auto` means bubblewrap for a spec that it can honour, where it works, and else Docker."""

    def __init__(self, choice: BackendName, tenant: Tenant, config: Config) -> None:
        self._choice, self._tenant, self._config = choice, tenant, config
        self.names = ("local", "docker") if choice == "auto" else (choice,)
        self._made: dict[str, Backend] = {}
        self._probe: asyncio.Task[bool] | None = None

    def named(self, name: str) -> Backend:
        if name not in self.names:
            raise SandboxFault(f"this process does not run sandboxes on '{name}'")
        if name not in self._made:
            self._made[name] = self._make(name)
        return self._made[name]

    async def choose(self, spec: Spec) -> Backend:
        if self._choice != "auto":
            return self.named(self._choice)
        if spec.image or spec.gpus or spec.runtime or self._config.runtime:
            return self.named("docker")
        self._probe = self._probe or asyncio.create_task(self._bubblewrap_works())
        return self.named("local" if await asyncio.shield(self._probe) else "docker")

    @property
    def crowded(self) -> bool:
        return any(backend.crowded for backend in self._made.values())

    async def close(self) -> None:
        for backend in self._made.values():
            await backend.close()

    def _make(self, name: str) -> Backend:
        if name == "docker":
            from sandboxes.backends.docker import DockerBackend

            return DockerBackend(self._tenant, self._config)
        if name == "kubernetes":
            from sandboxes.backends.kubernetes import KubernetesBackend

            return KubernetesBackend(self._tenant, self._config)
        return LocalBackend(self._tenant, self._config)

    async def _bubblewrap_works(self) -> bool:
        backend = self._make("local")
        try:
            await backend.start("probe", Spec())
        except SandboxRefused:
            return False
        finally:
            await backend.close()
        return True
