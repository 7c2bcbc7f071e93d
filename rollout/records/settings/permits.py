"""What a task that is submitted to a server may ask for."""

from pydantic import PositiveFloat, PositiveInt

from rollout.records.validation import Strict
from sandboxes.seal.policy import Hosts


class PermitSettings(Strict):
    permitted_hosts: Hosts | None = None
    """The hosts that tasks may ask to reach. By default none on a server, and any under `run`."""
    permitted_images: list[str] = ["*"]
    """Patterns, such as `registry.example/swe/*`, of the images that tasks may name."""
    permitted_memory_mb: PositiveInt = 65536
    """The highest memory limit that a task may ask for."""
    permitted_cpus: PositiveFloat = 32
    """The highest CPU limit that a task may ask for."""
    permitted_processes: PositiveInt = 32768
    """The highest process limit that a task may ask for."""
