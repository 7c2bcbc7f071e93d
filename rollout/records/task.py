"""A task: a prompt, the sandbox to work in, and the private fields that score the work."""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from rollout.records.graders import Grader
from rollout.records.message import Message
from rollout.records.options.agent import AgentChoices
from rollout.records.private import SealFields
from rollout.records.validation import Strict
from sandboxes.spec import Spec

MAX_TASK_BYTES = 32 << 20

Name = Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,512}$", coerce_numbers_to_str=True)]


class PromptMessage(Strict):
    role: Literal["system", "user", "assistant"]
    content: str


class Task(Spec, AgentChoices, SealFields):
    id: Name | None = None
    """Unique in a run. By default, a digest of the task."""
    prompt: (
        Annotated[str, Field(min_length=1)] | Annotated[list[PromptMessage], Field(min_length=1)]
    )
    roots: list[str] = ["."]
    """The folders whose changes are graded, absolute or relative to the workdir."""
    solution: str | None = None
    """Shell that solves the task, used only by validation and the leak scan."""
    grader: Grader | None = None
    teacher: str | None = None
    """The teacher that scores its tokens, in place of the run's."""
    metadata: dict[str, JsonValue] = {}
    """Kept with the task, and never shown to the policy."""

    @cached_property
    def sandbox(self) -> Spec:
        """The fields that the agent's sandbox is built from, and no others."""
        return Spec(**{field: getattr(self, field) for field in Spec.model_fields})

    @property
    def domain(self) -> str:
        """What reports group the task under."""
        return str(self.metadata.get("domain") or "").replace("\0", "")

    @property
    def messages(self) -> list[Message]:
        if isinstance(self.prompt, str):
            return [Message("user", self.prompt)]
        return [Message(message.role, message.content) for message in self.prompt]

    def to_json(self) -> str:
        return self.model_dump_json(exclude_defaults=True)
