"""Which episodes a run plays."""

from pydantic import Field

from rollout.records.validation import Strict


class ScheduleOptions(Strict):
    samples: int = Field(default=1, ge=1, le=4096)
    """Episodes per task. Together they form a group."""
    max_attempts: int = Field(default=3, ge=1, le=100)
    """How often an episode is started before faults make it `failed`."""
