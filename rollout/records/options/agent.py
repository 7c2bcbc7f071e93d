"""What the agent is given, and its budgets."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, JsonValue, PositiveFloat, PositiveInt
from pydantic_settings import NoDecode

from rollout.records.validation import Strict

ToolFormatName = Literal["auto", "hermes", "qwen-xml", "glm", "llama", "fenced"]


def _split_commas(value: object) -> object:
    words = [value] if isinstance(value, str) else value
    if isinstance(words, list) and all(isinstance(word, str) for word in words):
        return [name.strip() for word in words for name in word.split(",") if name.strip()]
    return value


Names = Annotated[list[str], NoDecode, BeforeValidator(_split_commas)]


class AgentOptions(Strict):
    image: str | None = None
    """The image for tasks that name none."""
    tools: Names = ["bash"]
    """The agent's tools, separated by commas."""
    tool_format: ToolFormatName = "auto"
    """How the model writes tool calls; `auto` reads it from the chat template."""
    system_prompt: str | None = None
    """Replaces the built-in system prompt."""
    chat_template_kwargs: dict[str, JsonValue] = {}
    """Variables for the chat template, such as `enable_thinking`."""
    max_turns: PositiveInt = 50
    """The most model calls in an episode."""
    max_context: PositiveInt | None = None
    """The most tokens in a segment. By default, the engine's limit."""
    max_episode_tokens: PositiveInt | None = None
    """The most tokens sampled in an episode."""
    max_seconds: PositiveFloat = 3600
    """An episode takes no new turn after this long. Waiting for its sandbox does not count."""
    command_timeout: PositiveFloat = 120
    """Seconds after which a command is killed."""
    max_output: int = Field(default=16384, ge=64, le=1 << 20)
    """The most bytes of a tool's output that the model sees: the head and the tail."""
