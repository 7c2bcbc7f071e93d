"""The interface of every agent: the built-in loop, a user's own, or a harness."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from rollout.records.episode import Ending
from rollout.records.options import RunOptions
from rollout.records.task import Task
from rollout.store.queue import Lease
from rollout.tokens.collector import Collector
from rollout.tools.toolbox import Toolbox
from sandboxes.sandbox import Sandbox


@dataclass(frozen=True, slots=True)
class Scene:
    """What an agent is handed."""

    lease: Lease
    options: RunOptions  # the run's, with the task's own choices applied
    sandbox: Sandbox
    collector: Collector
    toolbox: Toolbox

    @property
    def task(self) -> Task:
        return self.lease.task


Agent = Callable[[Scene], Awaitable[Ending]]
"""Plays an episode. A resumed attempt calls it again, and the collector answers from the log."""
