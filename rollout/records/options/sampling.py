"""How tokens are sampled. The defaults leave the policy's distribution as it is."""

from pydantic import Field, NonNegativeFloat, PositiveInt

from rollout.records.validation import Strict


class Sampling(Strict):
    temperature: NonNegativeFloat = Field(default=1.0, le=100)
    """Sampling temperature; 0 is greedy."""
    max_tokens: PositiveInt = 4096
    """The most tokens in one reply."""
    stop: list[str] = []
    """Text that ends a reply, and stays in it."""
