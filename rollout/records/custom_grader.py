"""A grader that is a function on the server."""

from typing import Literal

from pydantic import JsonValue

from rollout.records.validation import Strict


class CustomGrader(Strict):
    """Scores with the function that the server knows by this name."""

    kind: Literal["custom"]
    name: str
    config: dict[str, JsonValue] = {}
    """The function's keyword arguments."""
