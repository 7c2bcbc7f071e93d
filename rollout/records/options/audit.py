"""What a finding costs."""

from pydantic import Field

from rollout.records.validation import Strict


class AuditOptions(Strict):
    look_penalty: float = Field(default=0, ge=0, allow_inf_nan=False)
    """Taken once from the reward of an episode that looked for the answer."""
