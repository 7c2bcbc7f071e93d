"""`rollout export`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rollout import exports
from rollout.cli.connect import ReaderFlags, connect
from rollout.exports.filters import Filters


def export(
    run: str,
    /,
    *,
    out: Path,
    format: exports.Format | None = None,
    filters: Annotated[Filters | None, Parameter(name="*", group="Filters")] = None,
    flags: ReaderFlags | None = None,
) -> None:
    """Write a run's episodes to a file.

    Parameters
    ----------
    run
        The run's name.
    out
        The file to write.
    format
        By default parquet for a .parquet file, and otherwise jsonl.
    """
    with connect(flags or ReaderFlags()) as client:
        print(exports.export(client.run(run), out, format, filters), file=sys.stderr)
