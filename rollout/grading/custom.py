"""The `custom` grader: a user's function of a `Bench`, and of the task's `config`."""

import asyncio
import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

from rollout.extensions import pick
from rollout.grading.bench import Bench, GraderBroken
from rollout.records.custom_grader import CustomGrader
from rollout.records.episode import Grade
from rollout.records.errors import InvalidInput

Functions = Mapping[str, Callable[..., Any]]


def check_custom(grader: CustomGrader, functions: Functions) -> None:
    try:
        inspect.signature(pick("grader", grader.name, functions)).bind("bench", **grader.config)
    except TypeError as error:
        raise InvalidInput(f"'config' does not fit the grader '{grader.name}': {error}") from None


async def grade_custom(grader: CustomGrader, bench: Bench, functions: Functions) -> Grade:
    function = pick("grader", grader.name, functions)
    try:
        if inspect.iscoroutinefunction(function):
            result = await function(bench, **grader.config)
        else:
            result = await asyncio.to_thread(function, bench, **grader.config)
    except (ValueError, LookupError, ArithmeticError) as error:
        # As when it parses a senseless answer. A retry would let the policy draw again.
        return Grade(0, f"{type(error).__name__}: {error}")
    reward, log = (result.reward, result.log) if isinstance(result, Grade) else (result, "")
    if not isinstance(reward, Real) or not math.isfinite(reward):
        raise GraderBroken(f"the grader '{grader.name}' gave {reward!r}, not a finite number")
    return Grade(float(reward), log)
