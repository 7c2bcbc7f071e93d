"""`rollout drain`."""

import asyncio
import socket

from rollout.cli.layers import Flags
from rollout.records.plurals import counted
from rollout.records.settings.service import StoreSettings


class DrainFlags(Flags, StoreSettings):
    pass


def drain(host: str | None = None, /, *, flags: DrainFlags | None = None) -> None:
    """Have a machine's workers finish or hand over their episodes, and wait until they have.

    Parameters
    ----------
    host
        The machine's host name. By default, this one's.
    """
    settings = (flags or DrainFlags()).part(StoreSettings)
    asyncio.run(_drain(settings, host or socket.gethostname()))


async def _drain(settings: StoreSettings, host: str) -> None:
    from rollout.runtime.wiring import open_store
    from rollout.store import queue

    async with open_store(settings) as database:
        count = left = await database.transact(queue.drain_host, host)
        while left:
            await asyncio.sleep(0.5)
            left = await database.transact(queue.drain_host, host)
    print(f"Drained {counted(count, 'worker')} on {host}.")
