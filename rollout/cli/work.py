"""`rollout work`."""

import asyncio
from contextlib import suppress

from rollout.cli.layers import Flags
from rollout.cli.serve import obey_signals
from rollout.records.errors import InvalidInput
from rollout.records.settings import Settings


class WorkFlags(Flags, Settings):
    pass


def work(*, flags: WorkFlags | None = None) -> None:
    """Play episodes for the servers that share this database, here or on Ray. SIGTERM drains."""
    import uvloop

    settings = (flags or WorkFlags()).part(Settings)
    if not settings.model:
        raise InvalidInput("name the policy with --model")
    uvloop.run(_work(settings))


async def _work(settings: Settings) -> None:
    from rollout.runtime.actor import WorkerActor
    from rollout.runtime.fleet import Fleet
    from rollout.runtime.logs import configure_logging

    configure_logging(settings)
    workers = Fleet(settings) if settings.ray_address else WorkerActor(settings)
    obey_signals(working := asyncio.create_task(workers.run()), workers.drain)
    with suppress(asyncio.CancelledError):
        await working
