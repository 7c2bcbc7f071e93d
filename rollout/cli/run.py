"""`rollout run`."""

import sys
from collections import deque
from itertools import islice
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from rollout.cli.connect import connect
from rollout.cli.layers import Flags
from rollout.records.errors import InvalidInput
from rollout.records.options import RunOptions
from rollout.records.options.reading import ReadOptions
from rollout.records.run import new_run_name
from rollout.records.settings import Settings
from rollout.records.settings.service import ClientSettings


class RunFlags(Flags, ClientSettings, RunOptions, ReadOptions, Settings):
    pass


def run(
    tasks: str,
    /,
    *,
    name: str | None = None,
    limit: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    out: Path | None = None,
    flags: RunFlags | None = None,
) -> int:
    """Roll out a file of tasks and show the rewards. Exits with 0 unless a fault lost an episode.

    Parameters
    ----------
    tasks
        A task file, a folder, or a data set on the Hugging Face Hub.
    name
        The run's name. The same command with the same name resumes the run.
    limit
        Take only the first tasks.
    out
        Also write the episodes to this JSONL file.
    """
    from rollout.cli.progress import follow, summarise
    from rollout.exports import export
    from rollout.tasks import read_tasks

    flags, name = flags or RunFlags(), name or new_run_name()
    if not (flags.model or flags.server):
        raise InvalidInput("name the policy with --model, or a running service with --server")
    if out and not out.parent.is_dir():
        raise InvalidInput(f"cannot write {out}: there is no folder {out.parent}")
    # A bad file fails before the model loads.
    deque(islice(read_tasks(tasks, flags.part(ReadOptions)), limit), maxlen=0)
    with connect(flags, play=name) as client:
        options = flags.model_dump(
            mode="json", include={*flags.given(RunOptions), *flags.given(ReadOptions)}
        )
        submitted = client.submit(tasks, name=name, limit=limit, **options)
        status = follow(submitted)
        summarise(status, submitted.episodes(heads_only=True))
        if out:
            print(export(submitted, out), file=sys.stderr)
    return 0 if status.state == "finished" and not status.failed else 1
