"""Reads task files as a stream of validated tasks. This runs on the client's side."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any

from rollout.records.options.reading import ReadOptions
from rollout.records.task import Task
from rollout.tasks.formats import Converter
from rollout.tasks.ids import Ids
from rollout.tasks.row import Unsupported
from rollout.tasks.sources import read_rows

log = logging.getLogger(__name__)

TaskSource = str | os.PathLike[str] | Iterable[Task | Mapping[str, Any]]


def read_tasks(
    source: TaskSource, options: ReadOptions | None = None, *, build: bool = True
) -> Iterator[Task]:
    """Yield tasks, each with an id. An error names the file, line and field.

    Unless `build` is false, a task that comes with a Dockerfile has its image built.
    """
    options = options or ReadOptions()
    rows: Iterable[tuple[str, object]]
    if isinstance(source, str | os.PathLike):
        rows = read_rows(os.fspath(source), options)
    else:
        rows = ((f"task {number}", row) for number, row in enumerate(source, 1))
    converter, skipped, first_reason = Converter(options, build), 0, ""
    with closing(Ids()) as ids:
        for place, row in rows:
            try:
                task = converter.to_task(row, place)
            except Unsupported as error:
                reason = f"{place}: {error}"
                if not options.skip_unsupported:
                    raise Unsupported(f"{reason} (--skip-unsupported leaves it out)") from None
                skipped, first_reason = skipped + 1, first_reason or reason
            else:
                yield ids.register(task, place)
    if skipped:
        log.warning("Unsupported rows skipped: %d. The first is %s", skipped, first_reason)
