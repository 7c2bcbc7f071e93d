"""The rows of one file, each with its place for error messages."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

import orjson

from rollout.records.errors import InvalidInput
from rollout.records.task import MAX_TASK_BYTES

Rows = Iterator[tuple[str, object]]
Reader = Callable[[io.BufferedReader, Path], Rows]

PARQUET_BATCH = 256


def file_rows(path: Path) -> Rows:
    """A name that gives no type is read as JSONL."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            yield from READERS.get(file_type(path), _jsonl)(cast(io.BufferedReader, file), path)
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidInput(f"cannot read {path}: {error}") from error


def file_type(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def without_nulls(value: object) -> object:
    """A table gives each row every key that any row has, at every depth."""
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [without_nulls(each) for each in value] if isinstance(value, list) else value


def _jsonl(file: io.BufferedReader, path: Path) -> Rows:
    text = io.TextIOWrapper(file, "latin-1")  # for its line ends: each character is one byte
    for number, raw in enumerate(iter(lambda: text.readline(MAX_TASK_BYTES + 1), ""), 1):
        place = f"{path}:{number}"
        if len(raw) > MAX_TASK_BYTES:
            raise InvalidInput(f"{place}: a task may take {MAX_TASK_BYTES >> 20} MB at most")
        try:
            # Files that were joined with `cat` have a byte-order mark in the middle too.
            if line := raw.encode("latin-1").decode("utf-8-sig").rstrip():
                yield place, orjson.loads(line)
        except UnicodeDecodeError as error:
            raise InvalidInput(f"{place}: save the file as UTF-8: {error}") from None
        except orjson.JSONDecodeError as error:
            raise InvalidInput(
                f"{place}: not a line of JSON: {error.msg} at column {error.colno}"
            ) from None


def _json(file: io.BufferedReader, path: Path) -> Rows:
    """An array of rows, or one row after another."""
    import ijson

    if file.peek(3).startswith(codecs.BOM_UTF8):
        file.read(3)
    prefix = "item" if file.peek(1024).lstrip().startswith(b"[") else ""
    number = 0
    try:
        for number, row in enumerate(
            ijson.items(file, prefix, multiple_values=True, use_float=True), 1
        ):
            yield f"{path}, row {number}", row
    except (ijson.JSONError, UnicodeDecodeError) as error:
        raise InvalidInput(f"{path}, row {number + 1}: not JSON in UTF-8: {error}") from None


def _parquet(file: io.BufferedReader, path: Path) -> Rows:
    from pyarrow import ArrowException, parquet

    try:
        table = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        batches = table.iter_batches(PARQUET_BATCH, use_threads=False)
        rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy"))
        for number, row in enumerate(rows, 1):
            yield f"{path}, row {number}", without_nulls(row)
    except ArrowException as error:
        raise InvalidInput(f"cannot read {path}: {error}") from None


def _yaml(file: io.BufferedReader, path: Path) -> Rows:
    from rollout.tasks.yaml_file import yaml_rows

    return yaml_rows(file, path)


READERS: dict[str, Reader] = {
    ".jsonl": _jsonl,
    ".ndjson": _jsonl,
    ".json": _json,
    ".parquet": _parquet,
    ".yaml": _yaml,
    ".yml": _yaml,
}
