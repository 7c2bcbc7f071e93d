"""`rollout tasks`."""

import textwrap


def tasks(tasks: str, /, *, json: bool = False) -> None:
    """Read a task file and list it.

    Parameters
    ----------
    tasks
        A task file.
    json
        Print each task in the native format, one per line.
    """
    from rollout.tasks import read_tasks

    for task in read_tasks(tasks):
        if json:
            print(task.to_json())
        else:
            grader = task.grader.kind if task.grader else "-"
            prompt = textwrap.shorten(task.messages[-1].content[:200], 60, placeholder="...")
            print(task.id, grader, task.image or "-", prompt, sep="\t")
