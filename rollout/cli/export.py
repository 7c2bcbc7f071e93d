"""`rollout export`."""

import sys
from pathlib import Path
from typing import Literal

from rollout.cli.connect import ReaderFlags, connect


def export(
    run: str, /, *, out: Path, format: Literal["jsonl"] = "jsonl", flags: ReaderFlags | None = None
) -> None:
    """Write a run's episodes to a file.

    Parameters
    ----------
    run
        The run's name.
    out
        The file to write.
    format
        The file's format.
    """
    from rollout.client.export import write_jsonl

    with connect(flags or ReaderFlags()) as client:
        count = write_jsonl(client.run(run).episodes(), out)
    print(f"Wrote {count:,} episodes to {out}.", file=sys.stderr)
