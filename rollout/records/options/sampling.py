"""How tokens are sampled. The defaults leave the policy's distribution as it is."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from rollout.records.validation import Strict


class Sampling(Strict):
    temperature: NonNegativeFloat = Field(default=1.0, le=2)
    """Sampling temperature; 0 is greedy."""
    max_tokens: PositiveInt = 4096
    """The most tokens in one reply."""
    stop: list[str] = []
    """Text that ends a reply, and stays in it."""
    top_k: NonNegativeInt = 0
    """Sample among this many tokens; 0 is all. Training needs the engine's sampling masks."""
    top_p: float = Field(default=1.0, gt=0, le=1)
    """Sample among the likeliest tokens that hold this probability. Training needs `top_k` too."""
    presence_penalty: float = Field(default=0.0, ge=-2, le=2)
    """Lowers the logit of each token that the reply already has. For evaluation only."""
    frequency_penalty: float = Field(default=0.0, ge=-2, le=2)
    """The same, once for each time that the token occurs. For evaluation only."""
    repetition_penalty: float = Field(default=1.0, gt=0, le=100)
    """Divides the logit of each token of the prompt and the reply. For evaluation only."""

    @property
    def truncates(self) -> bool:
        return self.temperature > 0 and (self.top_k > 0 or self.top_p < 1)

    @property
    def penalises(self) -> bool:
        return bool(self.presence_penalty or self.frequency_penalty or self.repetition_penalty != 1)
