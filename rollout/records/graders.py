"""How a task is scored. None of this reaches the agent's prompt or sandbox."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from rollout.records.validation import Strict
from sandboxes.spec import FilePath


class ScriptGrader(Strict):
    """Scores 1 if the command exits with 0, in a fresh sandbox with the agent's changes."""

    kind: Literal["script"]
    files: dict[FilePath, str] = {}
    """Hidden files, written after the agent's changes."""
    command: str
    timeout: PositiveFloat = 600


class AnswerGrader(Strict):
    """Scores 1 if the agent's final answer is this one."""

    kind: Literal["answer"]
    answer: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]


Grader = Annotated[ScriptGrader | AnswerGrader, Field(discriminator="kind")]
