"""What an operator decides about sandboxes. No spec can change any of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sandboxes.errors import SandboxRefused
from sandboxes.spec import Spec


@dataclass(frozen=True, slots=True)
class Config:
    """Each field is described as a `sandbox_*` setting in docs/configuration.md."""

    capacity: int | None = None
    warm: int = 8
    lifetime: float = 86400
    pulls: int = 4
    mirror: str | None = None
    helper_image: str | None = None
    runtime: str | None = None
    runtimes: Sequence[str] = ()
    max_gpus: int = 0
    volumes: Mapping[str, str] = field(default_factory=dict)
    namespace: str | None = None
    node_selector: Mapping[str, str] = field(default_factory=dict)
    pull_secrets: Sequence[str] = ()

    def admit(self, spec: Spec) -> None:
        """Refuse a spec that asks for what the operator has not offered."""
        if spec.runtime not in (None, self.runtime, *self.runtimes):
            raise SandboxRefused(f"the runtime '{spec.runtime}' is not in sandbox_runtimes")
        if spec.gpus > self.max_gpus:
            raise SandboxRefused(f"{spec.gpus} GPUs is over sandbox_max_gpus, {self.max_gpus}")
        if unknown := spec.volumes.keys() - self.volumes.keys():
            raise SandboxRefused(f"the volume '{min(unknown)}' is not in sandbox_volumes")

    def mirrored(self, image: str) -> str:
        """Where to pull an image from. The mirror stands in for Docker Hub alone."""
        first, slash, rest = image.partition("/")
        if slash and first == "docker.io":
            image = rest
        elif slash and ("." in first or ":" in first or first == "localhost"):
            return image
        if not self.mirror:
            return image
        return f"{self.mirror.rstrip('/')}/{image if '/' in image else f'library/{image}'}"
