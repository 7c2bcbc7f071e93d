"""What a trainer leases: a list of samples, which is a finished group or one reward window."""

from typing import Literal

from msgspec import Struct

from rollout.records.audit import Verdict

UnitState = Literal[
    "scoring",  # waits for its teacher
    "ready",
    "acked",
    # The rest are never delivered.
    "stale",
    "filtered",
    "quarantined",
    "evaluation",
]


class Window(Struct, frozen=True, array_like=True):
    """The main agent's turns between two experiments."""

    first: int
    last: int


class Sample(Struct, frozen=True, omit_defaults=True):
    episode_id: int
    attempt_id: int
    reward: float | None
    oldest_version: int | None  # None when nothing was sampled
    tokens: int  # that are trained
    window: Window | None = None  # None for a whole episode
    verdict: Verdict = "unaudited"  # of a window: the audit of its episode up to there
