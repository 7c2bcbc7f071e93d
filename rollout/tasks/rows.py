"""Rows of a task file, each with its place for error messages."""

import gzip
from collections.abc import Iterator
from pathlib import Path

import orjson

from rollout.records.errors import InvalidInput
from rollout.records.task import MAX_TASK_BYTES


def read_rows(path: Path) -> Iterator[tuple[str, object]]:
    opener = gzip.open if path.suffix == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_TASK_BYTES + 1), ""), 1):
                place = f"{path}:{number}"
                if len(line) > MAX_TASK_BYTES:
                    raise InvalidInput(
                        f"{place}: a task may take {MAX_TASK_BYTES >> 20} MB at most"
                    )
                if line.strip():
                    yield place, _parse(line, place)
    except (OSError, EOFError, UnicodeDecodeError) as error:
        raise InvalidInput(f"cannot read {path}: {error}") from error


def _parse(line: str, place: str) -> object:
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise InvalidInput(f"{place}: not JSON: {error.msg} at column {error.colno}") from None
