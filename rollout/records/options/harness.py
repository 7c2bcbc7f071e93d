"""How the gateway serves a run's harnesses."""

from typing import Literal

from rollout.records.validation import Strict


class HarnessOptions(Strict):
    outside: bool = False
    """The episodes are played by a harness that runs elsewhere and opens a session for each."""
    old_reasoning: Literal["keep", "template"] = "keep"
    """`template` drops a harness's old reasoning where the chat template does, in a new segment."""
