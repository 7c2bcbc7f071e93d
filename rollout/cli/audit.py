"""`rollout audit`."""

import sys
from pathlib import Path
from typing import Literal

from rollout.cli.connect import ReaderFlags, connect
from rollout.records.errors import InvalidInput


def audit(
    run: str,
    /,
    *,
    format: Literal["text", "json", "html"] = "text",
    out: Path | None = None,
    again: bool = False,
    flags: ReaderFlags | None = None,
) -> None:
    """Report which episodes of a run looked for the answer, and which found it.

    Parameters
    ----------
    run
        The run's name.
    format
        The report's format. The HTML is one file that loads nothing.
    out
        The file to write, in place of standard output.
    again
        First audit the stored episodes again, under today's rules.
    """
    from rollout.console.report import render_report

    with connect(flags or ReaderFlags()) as client:
        if again:
            changed = client.audits.repeat(run)
            print(f"Episodes changed by the new audit: {len(changed):,}.", file=sys.stderr)
        report = render_report(run, client.audits.of(run), format)
    if not out:
        print(report, end="")
        return
    try:
        out.write_text(report, encoding="utf-8")
    except OSError as error:
        raise InvalidInput(f"cannot write {out}: {error.strerror}") from error
