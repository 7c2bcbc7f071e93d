"""Validation whose errors name the place and the field."""

from difflib import get_close_matches
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from rollout.records.errors import InvalidInput

M = TypeVar("M", bound=BaseModel)


class Strict(BaseModel):
    """An immutable model that refuses unknown fields and takes its docs from docstrings."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


def validate(model: type[M], data: object, place: str) -> M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise InvalidInput(f"{place}: {explain(model, error)}") from None


def explain(model: type[BaseModel], error: ValidationError) -> str:
    problems = []
    for problem in error.errors()[:5]:
        # A union's location includes the name of each branch's type, which users never wrote.
        field = ".".join(str(part) for part in problem["loc"] if not _is_type_name(part))
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            near = get_close_matches(field, model.model_fields, n=1)
            message = "unknown field" + (f"; did you mean '{near[0]}'?" if near else "")
        problems.append(f"'{field}': {message}" if field else message)
    return "; ".join(problems)


def _is_type_name(part: object) -> bool:
    return isinstance(part, str) and ("[" in part or part.startswith("constrained-"))
