"""Graders that run a command on the agent's files."""

from typing import Annotated, Literal, Self

from pydantic import Base64Bytes, Field, PositiveFloat, model_validator

from rollout.records.literals import Strings
from rollout.records.validation import Strict
from sandboxes.spec import FilePath


class CommandGrader(Strict):
    files: dict[FilePath, str] = {}
    """Hidden files, written after the agent's changes."""
    binary_files: dict[FilePath, Base64Bytes] = {}
    """More hidden files, in base64."""
    command: Annotated[str, Field(min_length=1)]
    timeout: PositiveFloat = 600
    in_place: bool = False
    """Grade in the agent's own sandbox, with its processes alive. This waives a control."""

    @property
    def hidden_files(self) -> dict[str, str | bytes]:
        return {**self.files, **self.binary_files}


class ScriptGrader(CommandGrader):
    """Scores 1 if the command exits with 0, or else the number that it writes to a file."""

    kind: Literal["script"]
    reward_files: list[FilePath] = []
    """If any are named, the first that the command writes holds the reward."""


class TestsGrader(CommandGrader):
    """Scores 1 if the command's log shows a pass for each listed test."""

    __test__ = False  # for pytest, which collects classes by name

    kind: Literal["tests"]
    parser: str = "pytest"
    """The name of the log parser."""
    fail_to_pass: Strings = []
    pass_to_pass: Strings = []
    test_patch: str | None = None
    """More hidden tests, as a diff against the starting files."""
    apply_test_patch: bool = True
    """False if `prepare` applies the diff."""
    prepare: str | None = None
    """Shell that runs first. Its status and output are ignored, and its exports are kept."""
    restore: list[FilePath] = []
    """More files that are put back as they were before the agent's work."""
    editable: list[FilePath] = []
    """Tests and runner configuration that keep the agent's changes."""
    failures_only: bool = False
    """For a runner that names only failures: a listed test passes unless it is named."""

    @model_validator(mode="after")
    def _lists_a_test(self) -> Self:
        if not (self.fail_to_pass or self.pass_to_pass):
            raise ValueError("list at least one test in 'fail_to_pass' or 'pass_to_pass'")
        return self
