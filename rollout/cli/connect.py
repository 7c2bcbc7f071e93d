"""A client of the service at `--server`, or of one started in this process."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from rollout.cli.layers import Flags
from rollout.records.settings import Settings
from rollout.records.settings.service import ClientSettings, StoreSettings

if TYPE_CHECKING:
    from rollout.client.sync import Client


class ReaderFlags(Flags, ClientSettings, StoreSettings):
    """The settings of a command that needs the store and no model."""


@contextmanager
def connect(flags: Flags, *, play: str | None = None) -> Iterator["Client"]:
    """A service that is started here plays the run named by `play`, and no other."""
    from rollout.client.sync import Client

    with ExitStack() as stack:
        settings = flags.part(ClientSettings)
        if not (address := settings.server):
            from rollout.runtime.garbage import collect_rarely
            from rollout.runtime.logs import configure_logging
            from rollout.server.background import background_service

            configure_logging(flags.part(Settings))
            service = background_service(flags.part(Settings), work=bool(play), only_run=play)
            address = stack.enter_context(service).grpc
            collect_rarely()
        token = settings.token.get_secret_value() if settings.token else None
        yield stack.enter_context(Client(address, token=token, tls_ca=settings.tls_ca))
