"""Which episodes a run plays, and which of them reach a trainer."""

from typing import Literal, Self

from pydantic import Field, model_validator

from rollout.records.validation import Strict


class ScheduleOptions(Strict):
    samples: int = Field(default=1, ge=1, le=4096)
    """Episodes per task. Together they form a group."""
    max_attempts: int = Field(default=3, ge=1, le=100)
    """How often an episode is started before faults make it `failed`."""
    epochs: int = Field(default=1, ge=1, le=1_000_000)
    """Passes over the tasks."""
    shuffle: int | None = Field(default=None, ge=0, lt=1 << 63)
    """A seed for the order of each epoch. Without one, tasks are played in the order given."""
    evaluation: bool = False
    """Play for the rewards alone. Nothing of the run can be pulled as a batch."""
    max_staleness: int | None = Field(default=None, ge=0, le=10_000)
    """How many versions a batch may lag the policy; 0 is synchronous. Play then follows pulls."""
    stragglers: Literal["wait", "drop", "deliver"] = "wait"
    """What to do about a group that would pass `max_staleness`."""
    skip_uniform: bool = False
    """Replace groups whose rewards are all equal, and so have no advantage, with further tasks."""
    windows: bool = False
    """Deliver the turns before each `run_experiment` with its reward, in place of whole groups."""
    teacher: str | None = None
    """The teacher that scores tasks which name none."""
    teacher_top_k: int = Field(default=0, ge=0, le=1024)
    """How many of the teacher's likeliest tokens to attach to each sampled token."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        limited = self.max_staleness is not None
        if limited and self.evaluation:
            raise ValueError("an evaluation has no batches, and so no max_staleness")
        if limited and self.windows and self.stragglers == "wait":
            raise ValueError("windows cannot be waited for; set stragglers to drop or deliver")
        if self.skip_uniform and (self.samples == 1 or self.windows):
            raise ValueError("skip_uniform compares the episodes of a group, so it needs several")
        return self
