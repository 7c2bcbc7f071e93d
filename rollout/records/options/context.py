"""How an agent outlives its context, and hands work to others."""

import re
from typing import Literal

from pydantic import Field, PositiveInt, field_validator

from rollout.records.log import MAIN
from rollout.records.options.agent import Names
from rollout.records.validation import Strict


class ContextOptions(Strict):
    context_policy: Literal["summarize", "elide", "restart", "stages", "none"] = "summarize"
    """What happens when the context is nearly full. With `none`, the episode is truncated."""
    restart_after: PositiveInt = 300
    """Under `restart`, the tool calls after which a round ends."""
    max_rounds: PositiveInt = 5
    """Under `restart`, the most rounds."""
    stage_pattern: str = r"(?im)^[ #*]*verif(y|ying|ied|ication)\b"
    """Under `stages`, a regular expression that marks a reply as a verification point."""

    @field_validator("stage_pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            return re.compile(pattern).pattern
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None


class SubagentOptions(Strict):
    subagent_prompt: str | None = Field(default=None, pattern=r"\S")
    """Replaces the built-in system prompt of subagents."""
    subagent_tools: Names | None = None
    """The tools of subagents. By default, the main agent's."""
    subagent_turns: PositiveInt = 20
    """The most turns of one subagent."""
    subagent_tasks: int = Field(default=5, ge=1, le=256)
    """The most tasks in one call of `spawn_subagent`."""
    subagent_depth: int = Field(default=1, ge=1, le=8)
    """How deep subagents nest. At 1, they cannot spawn their own."""
    subagent_concurrency: PositiveInt = 5
    """The most subagents at work in an episode, at each depth."""
    train_roles: Literal["all", "main", "subagents"] = "all"
    """Whose segments go into batches. Exports hold them all."""

    def trains(self, agent: str) -> bool:
        """Whether this agent's segments go into batches."""
        return self.train_roles in ("all", "main" if agent == MAIN else "subagents")
