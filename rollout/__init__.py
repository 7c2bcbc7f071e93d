"""Runs a policy as an agent in sealed sandboxes and hands trainers the exact tokens."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rollout.client.aio import AsyncClient as AsyncClient
    from rollout.client.batch import Batch as Batch
    from rollout.client.sync import Client as Client
    from rollout.records.episode import Episode as Episode
    from rollout.records.errors import RolloutError as RolloutError
    from rollout.records.task import Task as Task

# Imported on first use, so that `import rollout` costs nothing.
_HOMES = {
    "AsyncClient": "client.aio",
    "Batch": "client.batch",
    "Client": "client.sync",
    "Episode": "records.episode",
    "RolloutError": "records.errors",
    "Task": "records.task",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rollout' has no attribute {name!r}")
    return getattr(import_module(f"rollout.{_HOMES[name]}"), name)
