"""What a sandbox is made of. Equal specs give interchangeable sandboxes."""

import hashlib
from functools import cached_property
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from sandboxes.seal.policy import SealPolicy

AbsolutePath = Annotated[str, Field(pattern=r"^/[^\x00]*$")]
FilePath = Annotated[str, Field(pattern=r"^[^\x00]*[^\x00/]$")]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Limits(BaseModel):
    """The most that one sandbox may use."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    memory_mb: PositiveInt = 4096
    cpus: PositiveFloat = 2
    processes: PositiveInt = 1024
    disk_mb: PositiveInt = 16384


class Spec(SealPolicy):
    """An image, the files laid over it and the set-up run in it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    image: str | None = None
    """None asks for the backend's default."""
    workdir: AbsolutePath = "/workspace"
    files: dict[FilePath, str] = {}
    """Text by path, which is absolute or relative to the workdir."""
    setup: str | None = None
    """Shell, run in the workdir before sealing."""
    setup_timeout: PositiveFloat = 1800
    gpus: NonNegativeInt = 0
    runtime: str | None = None
    """A container runtime that the operator offers, such as gVisor's."""
    volumes: dict[str, Annotated[str, Field(pattern=r"^/[^\x00:]+$")]] = {}
    """Where to mount volumes that the operator has declared, by name. They are read-only."""
    env: dict[VariableName, str] = {}
    limits: Limits = Limits()

    @cached_property
    def digest(self) -> str:
        fields = self.model_dump_json(include=set(Spec.model_fields))
        return hashlib.sha256(fields.encode()).hexdigest()
