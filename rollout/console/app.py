"""Mounts the console on the service's HTTP application."""

import asyncio
import logging
from collections.abc import AsyncIterator

from aiohttp import web

# Importing a module of pages adds them to `routes`.
from rollout.console import episode, fleet, leakage, runs, tokens, work  # noqa: F401
from rollout.console.pages import CONSOLE, Console, routes
from rollout.console.templating import STATIC
from rollout.store import tallies
from rollout.store.database import Database

logger = logging.getLogger(__name__)

TALLY_SECONDS = 2


def mount_console(application: web.Application, console: Console) -> None:
    async def tallying(_: web.Application) -> AsyncIterator[None]:
        task = asyncio.create_task(_keep_tallies(console.database))
        yield
        task.cancel()
        await asyncio.wait([task])
        await console.ledger.close()

    application[CONSOLE] = console
    application.add_routes(routes)
    application.router.add_static("/static", STATIC)
    application.cleanup_ctx.append(tallying)


async def _keep_tallies(database: Database) -> None:
    """So that the first page after a night's training has nothing to catch up on."""
    while True:
        await asyncio.sleep(TALLY_SECONDS)
        try:
            while await database.transact(tallies.catch_up) == tallies.BULK:
                pass
        except Exception:
            logger.exception("could not tally the episodes that have ended")
