"""Lists and objects that a data set stored as text."""

import ast
from contextlib import suppress
from typing import Annotated

import orjson
from pydantic import BeforeValidator


def decoded(value: object) -> object:
    """The value of JSON or of a Python literal. Anything else is left for validation to judge."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return orjson.loads(value)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(value.strip())
    return value


Strings = Annotated[list[str], BeforeValidator(decoded)]
