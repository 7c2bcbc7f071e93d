"""The deployment's counters."""

from collections import defaultdict
from collections.abc import Mapping

from sqlalchemy import select
from sqlalchemy.dialects.postgresql import insert

from rollout.store.database import Connection
from rollout.store.schema.metrics import counters


async def add(connection: Connection, amounts: Mapping[tuple[str, str], float]) -> None:
    new = insert(counters)
    await connection.execute(
        new.on_conflict_do_update(
            index_elements=["name", "label"], set_={"value": counters.c.value + new.excluded.value}
        ),
        [  # in one order everywhere, so that two workers never deadlock
            {"name": name, "label": label, "value": value}
            for (name, label), value in sorted(amounts.items())
        ],
    )


async def totals(connection: Connection) -> defaultdict[str, dict[str, float]]:
    found: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for name, label, value in await connection.execute(select(counters)):
        found[name][label] = value
    return found
