"""The page of engines, workers, sandboxes and the queue."""

from typing import Any

from rollout.console.pages import PAGE, Address, page
from rollout.store import fleet
from rollout.store.database import Connection


@page("/fleet", "fleet.html")
async def show_fleet(connection: Connection, address: Address) -> dict[str, Any]:
    return {
        "engines": await fleet.engines(connection),
        "workers": await fleet.list_workers(connection, address.text("worker"), address.page, PAGE),
        "sandboxes": await fleet.sandboxes(connection),
        "queue": await fleet.queue(connection),
    }
