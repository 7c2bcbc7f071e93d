"""Reads task files as a stream of validated tasks. This runs on the client's side."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rollout.records.errors import InvalidInput
from rollout.records.task import Task
from rollout.records.validation import validate
from rollout.tasks import humaneval
from rollout.tasks.rows import read_rows

TaskSource = str | os.PathLike[str] | Iterable[Task | Mapping[str, Any]]


def read_tasks(source: TaskSource) -> Iterator[Task]:
    """Yield tasks, each with an id. An error names the file, line and field."""
    rows: Iterable[tuple[str, object]]
    if isinstance(source, str | os.PathLike):
        rows = read_rows(Path(source))
    else:
        rows = ((f"task {number}", row) for number, row in enumerate(source, 1))
    places: dict[str, str] = {}
    repeats: Counter[str] = Counter()
    for place, row in rows:
        task = _to_task(row, place)
        if (name := task.id) is None:
            name = digest = hashlib.sha256(task.to_json().encode()).hexdigest()[:16]
            if digest in places:
                repeats[digest] += 1
                name = f"{digest}-{repeats[digest]}"
            task = task.model_copy(update={"id": name})
        if name in places:
            raise InvalidInput(f"{place}: the id '{name}' is already used at {places[name]}")
        places[name] = place
        yield task


def _to_task(row: object, place: str) -> Task:
    if isinstance(row, Mapping) and row.keys() >= humaneval.FIELDS:
        row = humaneval.convert(validate(humaneval.Row, row, place))
    return validate(Task, row, place)
