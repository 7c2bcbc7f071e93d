"""A run's name and progress."""

import secrets
import time
from typing import Literal

from msgspec import Struct

RunState = Literal["running", "finished", "halted", "cancelled"]


class RunStatus(Struct, frozen=True):
    """Mirrors `rollout.v1.Run`, field for field."""

    name: str
    policy: str
    state: RunState
    error: str
    options_json: str
    created: float
    tasks: int
    episodes: int
    running: int
    completed: int
    truncated: int
    failed: int
    cancelled: int
    sampled_tokens: int
    mean_reward: float | None
    engine: str

    @property
    def ended(self) -> int:
        return self.completed + self.truncated + self.failed + self.cancelled


def new_run_name() -> str:
    return f"{time.strftime('%m%d-%H%M%S')}-{secrets.token_hex(2)}"
