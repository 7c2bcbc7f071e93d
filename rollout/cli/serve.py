"""`rollout serve`."""

import asyncio
import signal

from rollout.cli.layers import Flags
from rollout.records.options import RunOptions
from rollout.records.settings import Settings
from rollout.records.settings.service import ListenSettings


class ServeFlags(Flags, RunOptions, ListenSettings, Settings):
    pass


def serve(*, flags: ServeFlags | None = None) -> None:
    """Serve trainers over gRPC. Run options given here are the defaults of submitted runs.

    Without --model, it serves what is stored and plays nothing.
    """
    import uvloop

    uvloop.run(_serve(flags or ServeFlags()))


async def _serve(flags: ServeFlags) -> None:
    from rollout.server.service import open_service

    parts = flags.part(Settings), flags.part(RunOptions), flags.part(ListenSettings)
    async with open_service(*parts) as service:
        stopping = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        print(f"Serving gRPC on {service.grpc} and HTTP on {service.http}", flush=True)
        await stopping.wait()
