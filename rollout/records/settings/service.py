"""The service's database, workers and addresses."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr

from rollout.records.settings.access import AccessSettings, Credentials
from rollout.records.validation import Strict

HostPort = Annotated[str, Field(pattern=r"^.+:\d{1,5}$")]


class StoreSettings(Strict):
    home: Path = Path("~/.rollout")
    """The folder of the embedded database and of caches."""
    database_url: SecretStr | None = None
    """A postgresql:// URL to use in place of the embedded database."""


class WorkerSettings(Strict):
    concurrency: PositiveInt = 16
    """The most episodes that one worker plays at once."""
    worker_lease: PositiveFloat = 15
    """Seconds without a heartbeat after which a worker's episodes go to another."""


class ListenSettings(AccessSettings):
    grpc: HostPort = "127.0.0.1:50051"
    """Where trainers connect."""
    http: HostPort = "127.0.0.1:8080"
    """Where health checks are answered."""


class ClientSettings(Credentials):
    server: str | None = None
    """The gRPC address of a running service. Without one, the service starts in this process."""
