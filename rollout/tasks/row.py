"""What the readers of other people's formats share."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from rollout.records.errors import InvalidInput

Fields = dict[str, Any]  # of a task in the native format


class Row(BaseModel):
    """The columns that a reader uses. No other column reaches the task."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)


class Unsupported(InvalidInput):
    """A sound row that cannot be played or graded as its authors meant."""
