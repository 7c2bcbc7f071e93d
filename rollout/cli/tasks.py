"""`rollout tasks`."""

import textwrap

from rollout.cli.layers import Flags
from rollout.records.options.reading import ReadOptions


class TasksFlags(Flags, ReadOptions):
    pass


def tasks(tasks: str, /, *, json: bool = False, flags: TasksFlags | None = None) -> None:
    """Read a task file and list it.

    Parameters
    ----------
    tasks
        A task file, a folder, or a data set on the Hugging Face Hub.
    json
        Print each task in the native format, one per line.
    """
    from rollout.tasks import read_tasks

    for task in read_tasks(tasks, (flags or TasksFlags()).part(ReadOptions), build=False):
        if json:
            print(task.to_json())
        else:
            grader = task.grader.kind if task.grader else "-"
            prompt = textwrap.shorten(task.messages[-1].content[:200], 60, placeholder="...")
            print(task.id, grader, task.image or "-", prompt, sep="\t")
