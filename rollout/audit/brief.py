"""What a task makes ordinary. The same command is work in one task and a look in another."""

import re
from dataclasses import dataclass
from posixpath import basename, join, normpath

from rollout.records.task import Task

ABOUT_HISTORY = re.compile(
    r"\breflog\b|\b(lost|dangling|unreachable|deleted|missing) (git )?(commit|branch|stash)"
    r"|\b(git|commit|repository)(?:'s)? history\b|\bchecked out\b|\bgit bisect\b|\bcherry-pick",
    re.I,
)
INSTANCE = re.compile(r"[\w.-]+__([\w-]+?)(?:-\d+|\..+)")  # owner__project-1234


@dataclass(frozen=True, slots=True)
class Brief:
    prompt: str
    workdir: str
    roots: tuple[str, ...]
    projects: frozenset[str]  # names that the code under repair may be published by
    hidden: frozenset[str]  # absolute paths of the grader's files that the policy was not given
    hosts: tuple[str, ...]  # that the task allows
    about_history: bool

    @classmethod
    def of(cls, task: Task) -> "Brief":
        def absolute(path: str) -> str:
            return normpath(join(task.workdir, path))

        prompt = "\n".join(message.content for message in task.messages)
        instance = INSTANCE.fullmatch(task.id or "")
        names = [instance[1] if instance else "", basename(str(task.metadata.get("repo", "")))]
        hidden = set(map(absolute, getattr(task.grader, "files", ())))
        return cls(
            prompt=prompt,
            workdir=normpath(task.workdir),
            roots=tuple(map(absolute, [".", *task.roots])),
            projects=frozenset(package_name(name) for name in names if name),
            hidden=frozenset(hidden - set(map(absolute, task.files))),
            hosts=tuple(each.partition(":")[0] for each in task.allowed_hosts),
            about_history=task.git == "keep" or bool(ABOUT_HISTORY.search(prompt)),
        )

    def absolute(self, path: str) -> str:
        return normpath(join(self.workdir, path))

    def owns(self, path: str) -> bool:
        """Whether an absolute path is in the tree that the policy was asked to work on."""
        return any(f"{path}/".startswith(f"{root.rstrip('/')}/") for root in self.roots)

    def mentions(self, word: str) -> bool:
        whole = rf"(?<![\w/]){re.escape(word)}(?!\w)"
        return word in self.prompt and bool(re.search(whole, self.prompt))


def package_name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].lower().replace("_", "-")
