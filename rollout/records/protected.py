"""A task's protected content: what the scan looks for in files, and the audit in observations."""

from collections.abc import Iterator

from msgspec import structs

from rollout.records.task import Task
from sandboxes.seal.evidence import Evidence
from sandboxes.seal.protected import (
    Passage,
    Protected,
    distinctive_lines,
    of_file,
    of_patch,
    of_shell,
)


def protected_content(task: Task, evidence: Evidence | None = None) -> Protected:
    """The seal's evidence adds the stripped commits, and takes out lines of the starting tree."""
    evidence = evidence or Evidence()
    shown = set(distinctive_lines("\n".join(message.content for message in task.messages)))
    shown.update(evidence.scan.familiar if evidence.scan else ())
    passages = (
        structs.replace(passage, lines=lines)
        for passage in _passages(task)
        if (lines := tuple(line for line in passage.lines if line not in shown))
    )
    commits = (commit for each in evidence.repositories for commit in each.stripped_ids)
    return Protected(tuple(passages), tuple(task.secrets), tuple(commits))


def _passages(task: Task) -> Iterator[Passage]:
    if task.reference_patch:
        yield from of_patch("solution", task.reference_patch)
    elif task.solution:
        yield from of_shell("solution", task.solution)
    for path, text in getattr(task.grader, "files", {}).items():
        if path.endswith((".patch", ".diff")):
            yield from of_patch("hidden tests", text)
        else:
            yield from of_file("hidden tests", path, text)
    if patch := getattr(task.grader, "patch", None):
        yield from of_patch("hidden tests", patch)
