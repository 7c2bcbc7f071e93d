"""The `files` grader: a deterministic score for each deliverable. Wrong extras cost as much as
missing parts, so listing every guess earns little.
"""

import csv
import io
import json
import math
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from rollout.grading.apart import Apart
from rollout.grading.bench import Bench
from rollout.records.episode import Grade
from rollout.records.errors import Fault
from rollout.records.output_graders import Check, FilesGrader, TableCheck

MAX_BYTES = 64 << 20
CHECK_SECONDS = 60


async def grade_files(grader: FilesGrader, bench: Bench, apart: Apart) -> Grade:
    earned, lines = 0.0, []
    for check in grader.checks:
        content = bench.work.read(bench.resolve(check.path))
        part, note = 0.0, " (not written)"
        if content is not None:
            try:
                part, note = await apart.call(score, check, content, seconds=CHECK_SECONDS), ""
            except Fault:
                raise
            except Exception as error:  # the policy wrote these bytes, and readers fail in any way
                note = f" (unreadable: {error!r:.200})"
        earned += check.weight * part
        lines.append(f"{check.path}, {check.match}: {part:.3f}{note}")
    return Grade(earned / sum(check.weight for check in grader.checks), "\n".join(lines))


def score(check: Check, content: bytes) -> float:
    if len(content) > MAX_BYTES:
        raise ValueError(f"over {MAX_BYTES >> 20} MB")
    match check.match:
        case "exists":
            return float(bool(content))
        case "text":
            return float(_lines(content.decode("utf-8-sig")) == _lines(check.expected))
        case "regex":
            text = content.decode("utf-8-sig").replace("\r\n", "\n")
            return float(bool(re.search(check.expected, text, re.M)))
        case "json":
            wanted, given = dict(_leaves(check.expected)), dict(_leaves(json.loads(content)))
            shared = wanted.keys() & given.keys()
            hits = sum(_equal(wanted[key], given[key], check.tolerance) for key in shared)
            return _f1(hits, len(wanted), len(given))
        case "table":
            return _score_table(check, _read_table(check.path, content))


def _f1(hits: int, wanted: int, given: int) -> float:
    return 2 * hits / (wanted + given) if wanted + given else 1


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.strip().splitlines()]


def _leaves(value: object, path: tuple[object, ...] = ()) -> Iterator[tuple[object, object]]:
    if value and isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(child, (*path, key))
    else:
        yield path, value


def _equal(wanted: object, given: object, tolerance: float) -> bool:
    if isinstance(wanted, bool) or isinstance(given, bool):
        return wanted is given
    if isinstance(wanted, int | float) and isinstance(given, int | float):
        return wanted == given or abs(wanted - given) <= tolerance
    return wanted == given


def _read_table(path: str, content: bytes) -> Iterable[Sequence[object]]:
    suffix = posixpath.splitext(path)[1].lower()
    if suffix != ".xlsx":
        text = io.StringIO(content.decode("utf-8-sig"), newline="")
        return csv.reader(text, delimiter="\t" if suffix == ".tsv" else ",")
    from openpyxl import load_workbook

    file = io.BytesIO(content)
    if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_BYTES:
        raise ValueError(f"over {MAX_BYTES >> 20} MB when unpacked")
    return load_workbook(file, read_only=True, data_only=True).worksheets[0].values


def _cell(value: object) -> str | float:
    if isinstance(value, datetime):
        return value.isoformat().removesuffix("T00:00:00")
    text = "" if value is None else str(value).strip()
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    return text.lower() if text.lower() in ("true", "false") else text


def _score_table(check: TableCheck, table: Iterable[Sequence[object]]) -> float:
    """F1 over rows. Columns are found by name, and others are ignored."""
    columns, *wanted = [[_cell(value) for value in row] for row in check.expected]
    cells = ([_cell(value) for value in row] for row in table)
    header, *rows = [row for row in cells if any(value != "" for value in row)] or [[]]
    if not set(columns) <= set(header):
        return 0
    places = [header.index(column) for column in columns]
    given = [[row[place] if place < len(row) else "" for place in places] for row in rows]

    def same(one: list[str | float], other: list[str | float]) -> bool:
        return all(_equal(a, b, check.tolerance) for a, b in zip(one, other, strict=True))

    def words(row: list[str | float]) -> tuple[str, ...]:
        return tuple(value for value in row if isinstance(value, str))

    if check.ordered:
        return _f1(sum(map(same, wanted, given)), len(wanted), len(given))
    unmatched = defaultdict(list)
    for row in given:
        unmatched[words(row)].append(row)
    hits = 0
    for row in wanted:
        candidates = unmatched[words(row)]
        if twin := next((other for other in candidates if same(row, other)), None):
            candidates.remove(twin)
            hits += 1
    return _f1(hits, len(wanted), len(given))
