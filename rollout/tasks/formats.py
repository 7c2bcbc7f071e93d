"""Recognises a row's format by its columns, and turns it into a task."""

import logging
from collections.abc import Mapping
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path

from rollout.records.errors import InvalidInput
from rollout.records.options.reading import ReadOptions
from rollout.records.task import Task
from rollout.records.validation import validate
from rollout.tasks import (
    harbor,
    humaneval,
    questions,
    swe_rebench,
    swe_smith,
    swebench,
    swebench_pro,
    verl,
)
from rollout.tasks.row import Fields

log = logging.getLogger(__name__)

NATIVE = frozenset(Task.model_fields)


class Converter:
    def __init__(self, options: ReadOptions, build: bool) -> None:
        self._options, self._build = options, build
        self._ignored: set[str] = set()

    def to_task(self, row: object, place: str) -> Task:
        if isinstance(row, Task):
            if not self._options.task_fields:
                return row
            fields = row.model_dump(exclude_defaults=True)
        elif isinstance(row, Path):
            fields = harbor.convert(row, build=self._build)
        elif isinstance(row, Mapping):
            fields = self._convert(
                {str(key): row[key] for key in row if row[key] is not None}, place
            )
        else:
            raise InvalidInput(f"{place}: a task is an object, not {type(row).__name__}")
        return validate(Task, fields | self._options.task_fields, place)

    def _convert(self, row: Fields, place: str) -> Fields:
        if row.keys() <= NATIVE or "grader" in row:
            return self._native(row, place)
        if "instance_id" in row and ("patch" in row or "problem_statement" in row):
            return self._repository(row, place)
        if "entry_point" in row and "test" in row:
            return humaneval.convert(validate(humaneval.Problem, row, place))
        if "reward_model" in row:
            return verl.convert(validate(verl.Sample, row, place))
        if "question" in row or "problem" in row:
            return questions.convert(validate(questions.Question, row, place))
        if "answer" in row:  # a prompt with its answer. Its `solution` is prose.
            asked = questions.convert(validate(questions.Question, row, place))
            rest = {key: row[key] for key in row.keys() - {"solution", *questions.COLUMNS}}
            return self._native(asked | rest, place)
        return self._native(row, place)

    def _repository(self, row: Fields, place: str) -> Fields:
        if "before_repo_set_cmd" in row:
            instance = validate(swebench_pro.Instance, row, place)
            return swebench_pro.convert(instance, self._options.swe_bench_pro_checkout)
        if "install_config" in row:
            return swe_rebench.convert(validate(swe_rebench.Instance, row, place))
        if "image_name" in row and not row.get("test_patch"):
            return swe_smith.convert(validate(swe_smith.Instance, row, place))
        return swebench.convert(validate(swebench.Instance, row, place))

    def _native(self, row: Fields, place: str) -> Fields:
        """Leave out unknown columns, unless one looks like a field that the row lacks."""
        for column in sorted(row.keys() - NATIVE):
            if (meant := _meant(column)) and meant not in row:
                raise InvalidInput(f"{place}: '{column}': unknown field; did you mean '{meant}'?")
            if column not in self._ignored and "prompt" in row:
                self._ignored.add(column)
                log.warning("%s: ignoring the unknown column '%s'", place, column)
        if "prompt" not in row:
            raise InvalidInput(f"{place}: 'prompt' is missing, and {list(row)} is no known format")
        return {key: value for key, value in row.items() if key in NATIVE}


@lru_cache
def _meant(column: str) -> str | None:
    name = column.strip().lower()
    shuffled = [field for field in NATIVE if sorted(field) == sorted(name)]
    near = get_close_matches(name, [field for field in NATIVE if len(field) > 3], 1, 0.8)
    return next(iter(shuffled + near), None)
