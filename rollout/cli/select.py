"""`rollout select`."""

import sys
from pathlib import Path

from rollout.cli.connect import ReaderFlags, connect
from rollout.exports import replacing
from rollout.exports.evaluation import scores_of
from rollout.records.options.reading import ReadOptions
from rollout.tasks import read_tasks


class SelectFlags(ReaderFlags, ReadOptions):
    pass


def select(
    run: str,
    tasks: str,
    /,
    *,
    out: Path,
    min_pass_rate: float = 0,
    max_pass_rate: float = 1,
    flags: SelectFlags | None = None,
) -> None:
    """Keep the tasks whose pass rate in a run is in a range, for the next run.

    Parameters
    ----------
    run
        The run's name.
    tasks
        The task file that it played.
    out
        The task file to write.
    min_pass_rate
        The lowest share of samples that passed.
    max_pass_rate
        The highest.
    """
    flags = flags or SelectFlags()
    with connect(flags) as client:
        scores = scores_of(client.run(run).episodes(heads_only=True))
    counts = dict.fromkeys(("kept", "too hard", "too easy", "not scored"), 0)
    with replacing(out) as file:
        for task in read_tasks(tasks, flags.part(ReadOptions)):
            if not (scored := scores.get(task.id or "")):
                counts["not scored"] += 1
            elif scored.pass_at(1) < min_pass_rate:
                counts["too hard"] += 1
            elif scored.pass_at(1) > max_pass_rate:
                counts["too easy"] += 1
            else:
                counts["kept"] += 1
                file.write(f"{task.to_json()}\n".encode())
    print(", ".join(f"{count:,} {what}" for what, count in counts.items()), file=sys.stderr)
