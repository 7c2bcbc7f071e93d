"""What a task keeps from the policy."""

from rollout.audit.exposure import WORD, Protected
from rollout.records.task import Task


def protected_content(task: Task) -> list[Protected]:
    found = [Protected("solution", "solution", _lines(task.solution or ""))]
    for path, text in getattr(task.grader, "files", {}).items():
        found.append(Protected("tests", path, _lines(text)))
    return found


def _lines(text: str) -> list[str]:
    lines = dict.fromkeys(line.removeprefix("+").strip() for line in text.splitlines())
    return [line for line in lines if len(line) >= 20 and len(WORD.findall(line)) >= 2]
