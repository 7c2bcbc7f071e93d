"""Graders that read what the agent delivered, and run none of it."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, JsonValue, NonNegativeFloat, PositiveFloat

from rollout.records.validation import Strict
from sandboxes.spec import FilePath

Text = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
Cell = str | float | bool | None


class AnswerGrader(Strict):
    """Scores 1 if the agent's final answer is this one, as text or as mathematics."""

    kind: Literal["answer"]
    answer: Text | Annotated[list[Text], Field(min_length=1)]
    """The answer, or a list of accepted ones."""


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


class _Check(Strict):
    path: FilePath
    weight: PositiveFloat = 1


class ExistsCheck(_Check):
    match: Literal["exists"]


class TextCheck(_Check):
    match: Literal["text"]
    expected: str


class RegexCheck(_Check):
    match: Literal["regex"]
    expected: Annotated[str, AfterValidator(_compiles)]


class JsonCheck(_Check):
    match: Literal["json"]
    expected: JsonValue
    tolerance: NonNegativeFloat = 1e-6
    """How far apart two equal numbers may be."""


class TableCheck(_Check):
    match: Literal["table"]
    expected: Annotated[list[list[Cell]], Field(min_length=1)]
    """The header, then the rows."""
    tolerance: NonNegativeFloat = 1e-6
    ordered: bool = False
    """Whether the order of the rows counts."""


Check = Annotated[
    ExistsCheck | TextCheck | RegexCheck | JsonCheck | TableCheck, Field(discriminator="match")
]


class FilesGrader(Strict):
    """Scores the weighted mean of checks on the files that the agent wrote, each from 0 to 1."""

    kind: Literal["files"]
    checks: Annotated[list[Check], Field(min_length=1)]


class JudgeGrader(Strict):
    """Asks the operator's judge model for a score from 0 to 1."""

    kind: Literal["judge"]
    rubric: Text
    """What earns the score."""
    reference: str | None = None
    """A good answer, for the judge to compare with."""
    deliverables: list[FilePath] = []
    """Text files of the agent's that the judge reads beside the final answer."""
