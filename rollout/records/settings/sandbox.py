"""Where sandboxes run, and what tasks may ask of them."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from rollout.records.validation import Strict
from sandboxes.config import Config

DEFAULTS = Config()


class SandboxSettings(Strict):
    sandbox: Literal["auto", "local", "docker", "kubernetes"] = "auto"
    """The backend. `auto` is bubblewrap (`local`) for a task with no image, and else Docker."""
    sandbox_capacity: PositiveInt | None = None
    """The most sandboxes that a worker's agents hold at once. Graders have as many again."""
    sandbox_warm: NonNegativeInt = DEFAULTS.warm
    """The most sandboxes that a worker starts ahead of need."""
    sandbox_lifetime: PositiveFloat = DEFAULTS.lifetime
    """Seconds after which a sandbox is removed, whatever it is doing."""
    sandbox_pulls: PositiveInt = DEFAULTS.pulls
    """The most images that a worker pulls at once."""
    sandbox_mirror: str | None = None
    """A registry, with an optional path, to pull Docker Hub's images from."""
    sandbox_helper_image: str | None = None
    """An image with sh and python3, for the relay and for closing a pod's network."""
    sandbox_runtime: str | None = None
    """The Docker runtime or Kubernetes runtime class of every sandbox, such as gVisor's."""
    sandbox_runtimes: list[str] = []
    """Other runtimes that a task may ask for."""
    sandbox_max_gpus: NonNegativeInt = 0
    """The most GPUs that a task may ask for."""
    sandbox_volumes: dict[str, str] = {}
    """Data that a task may mount read-only, by name: a host folder, or on Kubernetes a claim."""
    sandbox_namespace: str | None = None
    """The Kubernetes namespace of sandboxes. By default, that of the context or of this pod."""
    sandbox_node_selector: dict[str, str] = {}
    """Labels of the Kubernetes nodes that sandboxes may run on."""
    sandbox_pull_secrets: list[str] = []
    """Kubernetes secrets that hold registry credentials."""

    @property
    def sandbox_config(self) -> Config:
        return Config(**{name: getattr(self, f"sandbox_{name}") for name in Config.__slots__})
