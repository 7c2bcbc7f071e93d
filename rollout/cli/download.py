"""`rollout download`."""

import sys
from pathlib import Path
from typing import Literal

from rollout.cli.connect import ReaderFlags, connect
from rollout.records.errors import InvalidInput
from rollout.records.settings.sandbox import SandboxSettings


class DownloadFlags(ReaderFlags, SandboxSettings):
    """A diff is made in a sandbox."""


def download(
    episode: str,
    what: Literal["diff", "changes", "artifacts"] = "diff",
    /,
    *,
    out: Path | None = None,
    flags: DownloadFlags | None = None,
) -> None:
    """Get an episode's diff, changed files or artifacts.

    Parameters
    ----------
    episode
        The episode's id.
    what
        A unified diff, or a tar archive of the changed files or of the task's artifacts.
    out
        The file to write, in place of standard output.
    """
    if not out and what != "diff" and sys.stdout.isatty():
        raise InvalidInput("give --out FILE.tar, or pipe the archive to `tar -x`")
    with connect(flags or DownloadFlags()) as client:
        content = client.download(episode, what)
    try:
        if out:
            out.write_bytes(content)
        else:
            sys.stdout.buffer.write(content)
    except OSError as error:
        raise InvalidInput(f"cannot write {out or 'the output'}: {error.strerror}") from None
