"""What the gRPC and HTTP handlers stand on."""

from dataclasses import dataclass

from rollout.records.errors import Conflict
from rollout.records.options import RunOptions
from rollout.records.settings import Settings
from rollout.runtime.services import Services
from rollout.runtime.teachers import Teachers
from rollout.server.access import Gate
from rollout.store.database import Database


@dataclass(frozen=True, slots=True)
class Backend:
    settings: Settings
    defaults: RunOptions  # for the options that a run leaves out
    database: Database
    gate: Gate
    runtime: Services | None  # None when started without a model, to read what is stored
    teachers: Teachers | None = None

    @property
    def services(self) -> Services:
        if not self.runtime:
            raise Conflict("this needs a policy, and the service was started without --model")
        return self.runtime
