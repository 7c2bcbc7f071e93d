"""`rollout serve`."""

import asyncio
import signal
from collections.abc import Callable

from rollout.cli.layers import Flags
from rollout.records.options import RunOptions
from rollout.records.settings import Settings
from rollout.records.settings.service import ListenSettings


class ServeFlags(Flags, RunOptions, ListenSettings, Settings):
    pass


def serve(*, work: bool = True, flags: ServeFlags | None = None) -> None:
    """Serve trainers over gRPC. Run options given here are the defaults of submitted runs.

    Without --model, it serves what is stored and plays nothing.

    Parameters
    ----------
    work
        Also play episodes. With --no-work, they are left to `rollout work`.
    """
    import uvloop

    uvloop.run(_serve(flags or ServeFlags(), work))


async def _serve(flags: ServeFlags, work: bool) -> None:
    from rollout.runtime.garbage import collect_rarely
    from rollout.runtime.logs import configure_logging
    from rollout.server.service import open_service

    configure_logging(settings := flags.part(Settings))
    if settings.permitted_hosts is None:  # a server's tasks are not its operator's own
        settings = settings.model_copy(update={"permitted_hosts": []})
    parts = settings, flags.part(RunOptions), flags.part(ListenSettings)
    async with open_service(*parts, work=work) as service:
        collect_rarely()
        obey_signals(service.working, service.drain)
        print(f"Serving gRPC on {service.grpc} and HTTP on {service.http}", flush=True)
        await asyncio.wait([service.working])


def obey_signals(working: asyncio.Future[None], drain: Callable[[], object]) -> None:
    """SIGTERM drains. SIGINT, or SIGTERM again, stops at once."""
    loop = asyncio.get_running_loop()

    def terminate() -> None:
        loop.add_signal_handler(signal.SIGTERM, working.cancel)
        drain()

    loop.add_signal_handler(signal.SIGTERM, terminate)
    loop.add_signal_handler(signal.SIGINT, working.cancel)
