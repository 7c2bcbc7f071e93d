"""What the agent is given, and its budgets."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, PositiveFloat, PositiveInt
from pydantic_settings import NoDecode

from rollout.records.blocklist import host_and_path
from rollout.records.validation import Strict

ToolFormatName = Literal["auto", "hermes", "qwen-xml", "glm", "llama", "fenced"]


def _split_commas(value: object) -> object:
    words = [value] if isinstance(value, str) else value
    if isinstance(words, list) and all(isinstance(word, str) for word in words):
        return [name.strip() for word in words for name in word.split(",") if name.strip()]
    return value


Names = Annotated[list[str], NoDecode, BeforeValidator(_split_commas)]


def _check_sites(sites: list[str]) -> list[str]:
    for site in sites:
        host_and_path(site)
    return sites


Sites = Annotated[Names, AfterValidator(_check_sites)]


def tool_names(entries: Sequence[str]) -> dict[str, str]:
    """Maps the name that the model calls to the tool, given entries `tool` or `name=tool`."""
    return {entry.partition("=")[0]: entry.rpartition("=")[2] for entry in entries}


class AgentChoices(Strict):
    """The options that a task may choose for itself, in place of its run's."""

    agent: str | None = None
    harness: str | None = None
    tools: Names | None = None
    verification: bool | None = None
    chat_template_kwargs: dict[str, JsonValue] = {}
    """Added to the run's."""
    blocked_sites: Sites = []
    """Added to the run's."""


class AgentOptions(Strict):
    agent: str = "default"
    """The built-in agent, or another that the server knows by this name."""
    harness: str | None = None
    """A command that runs in the sandbox as the agent, and calls the policy over HTTP."""
    image: str | None = None
    """The image for tasks that name none."""
    tools: Names = ["bash"]
    """The agent's tools, separated by commas. `name=tool` shows a tool under another name."""
    tool_format: ToolFormatName = "auto"
    """How the model writes tool calls; `auto` reads it from the chat template."""
    system_prompt: str | None = None
    """Replaces the built-in system prompt."""
    chat_template_kwargs: dict[str, JsonValue] = {}
    """Variables for the chat template, such as `enable_thinking`."""
    verification: bool = False
    """Turns on the model's verification protocol, which needs a system prompt."""
    max_turns: PositiveInt = 50
    """The most turns of the main agent. Those that write summaries do not count."""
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
    blocked_sites: Sites = [
        "huggingface.co/datasets",
        "huggingface.co/api/datasets",
        "datasets-server.huggingface.co",
    ]
    """Sites with answers, each a host and perhaps a path. Searches omit them; `visit` refuses."""
    tool_replay: Literal["off", "record", "replay", "auto"] = "off"
    """Whether outside tools' results are recorded, served from the recording, or both as needed."""
    recording: str = Field(default="default", pattern=r"^[\w.-]{1,128}$")
    """The name of the recording that `tool_replay` uses."""

    @property
    def agent_name(self) -> str:
        return "harness" if self.harness else self.agent

    def for_task(self, task: AgentChoices) -> Self:
        """These options, with the task's own choices applied."""
        chosen = {name: getattr(task, name) for name in AgentChoices.model_fields}
        chosen = {name: value for name, value in chosen.items() if value is not None}
        if task.agent:
            chosen["harness"] = task.harness
        chosen["blocked_sites"] = self.blocked_sites + task.blocked_sites
        variables = dict(self.chat_template_kwargs)
        if self.verification:
            variables["verification"] = True
        variables |= task.chat_template_kwargs
        if task.verification is not None:
            variables["verification"] = task.verification
        return self.model_copy(update=chosen | {"chat_template_kwargs": variables})
