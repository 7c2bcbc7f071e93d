"""An episode: how it ended, what it cost, and its form in batches and exports."""

from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from rollout.records.audit import Audit
from rollout.records.conversation import Conversation
from rollout.records.log import Log, ToolResult
from rollout.records.segment import Segment

Status = Literal["completed", "truncated", "failed", "cancelled"]


class Ending(Struct, frozen=True):
    """How the agent's work ended."""

    status: Status
    answer: str = ""
    cause: str = ""  # the budget that ran out, or the fault
    self_reported: bool = False  # whether a harness ran the tool calls
    overridden: tuple[str, ...] = ()  # a harness's settings that the run's replaced


class Grade(Struct, frozen=True):
    reward: float | None = None
    log: str = ""
    rigging: tuple[str, ...] = ()  # evidence that the work was made to fool the grader
    restored: tuple[str, ...] = ()  # changed tests and runner configuration that were put back


class Usage(Struct, frozen=True):
    turns: int = 0
    tool_calls: int = 0
    context_tokens: int = 0
    sampled_tokens: int = 0
    engine_seconds: float = 0
    tool_seconds: float = 0
    sandbox_seconds: float = 0  # waiting for the sandbox to be ready
    grade_seconds: float = 0

    @classmethod
    def of(cls, log: Log, *, sandbox_seconds: float = 0, grade_seconds: float = 0) -> "Usage":
        turns, results = log.turns.values(), log.results.values()
        return cls(
            turns=len(turns),
            tool_calls=len(results),
            context_tokens=sum(len(turn.context) for turn in turns),
            sampled_tokens=sum(len(turn.sampled) for turn in turns),
            engine_seconds=sum(turn.exchange.seconds for turn in turns),
            tool_seconds=sum(result.seconds for result in results),
            sandbox_seconds=sandbox_seconds,
            grade_seconds=grade_seconds,
        )


class Outcome(Struct, frozen=True):
    """All that is written when an episode ends."""

    ending: Ending
    grade: Grade = Grade()
    audit: Audit = Audit()
    usage: Usage = Usage()


@dataclass(frozen=True, slots=True)
class Episode:
    episode_id: str
    task_id: str
    group_id: str
    status: Status
    reward: float | None
    answer: str = ""
    cause: str = ""
    domain: str = ""  # of its task
    overridden: tuple[str, ...] = ()  # as in `Ending`
    usage: Usage = field(default_factory=Usage)
    audit: Audit = field(default_factory=Audit)
    segments: list[Segment] = field(default_factory=list)
    tool_calls: list[ToolResult] = field(default_factory=list)
    window: int | None = None  # in a batch of windows, the turn that closed this one
    teacher: str = ""  # in a batch, the teacher that scored it
    conversations: list[Conversation] = field(default_factory=list)  # only when asked for

    @property
    def text_only(self) -> bool:
        """Whether a chat API played it, so that its segments are empty."""
        return self.usage.turns > 0 and self.usage.context_tokens == 0
