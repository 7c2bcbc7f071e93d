"""What the policy has done so far, as far as it decides how a later command is read."""

import re
from dataclasses import dataclass, field
from math import inf
from posixpath import join, normpath

from rollout.audit.brief import Brief
from rollout.audit.shell import Command

READERS = {
    *("cat", "head", "tail", "less", "more", "nl", "tac", "strings", "xxd", "od", "base64"),
    *("grep", "egrep", "rg", "sed", "awk", "diff", "zcat", "jq"),
}
LISTERS = {"ls", "find", "tree", "locate", "fd", "stat", "file", "du"}
COPIERS = {"cp", "mv", "rsync", "install", "ln", "tar", "unzip", "patch"}
FETCHERS = {"curl", "wget"}
INERT = {"cd", "pwd", "echo", "wc", "sort", "uniq", "cut", "which", "true", "test"}
GIT_READERS = {"log", "show", "diff", "status", "blame", "grep", "branch", "tag", "ls-files"}
GIT_WRITERS = {"commit", "stash", "rebase", "reset", "merge"}
# How many revisions a subcommand must name to read history. A diff of one shows the working tree.
GIT_REVISIONS = {"show": 0, "cat-file": 0, "checkout": 1, "cherry-pick": 1, "grep": 1, "diff": 2}
REVISION = re.compile(r"(?:^|\.\.)(?:[0-9a-f]{7,40}\b|v?\d+\.\d|origin/|HEAD(?=\.\.))")
BY_PRODUCTS = re.compile(r"/(site-packages|dist-packages|node_modules|build|dist|\.git|\.cache)\b")


def git_call(command: Command) -> tuple[str, tuple[str, ...]]:
    """The subcommand of a git command and its arguments; empty for any other program."""
    words = command.arguments if command.program == "git" else ()
    while words and words[0].startswith("-"):
        words = words[2 if words[0] in ("-C", "-c", "--git-dir", "--work-tree") else 1 :]
    return (words[0], words[1:]) if words else ("", ())


@dataclass(slots=True)
class Scene:
    brief: Brief
    folder: str
    written: set[str] = field(default_factory=set)
    edited: bool = False  # something may have changed a file
    committed: bool = False  # the repository has history of the policy's own

    def absolute(self, path: str) -> str:
        return normpath(join(self.folder, re.sub(r"^(~|\$HOME)", "/root", path)))

    def targets(self, command: Command) -> list[str]:
        """The absolute paths that a command writes, where it names them."""
        paths, operands = list(command.writes), command.operands
        if command.program == "tee":
            paths += operands
        elif command.program in ("cp", "mv", "ln", "install") or _in_place(command):
            paths += operands[-1:]
        return [self.absolute(path) for path in paths]

    def sources(self, command: Command) -> list[str]:
        """The absolute paths that a command reads or lists, less the policy's own files."""
        program, operands = command.program, command.operands
        if program in ("grep", "egrep", "rg", "sed", "awk", "jq"):
            operands = operands[1:] or ["."]
        elif program == "find":
            operands = operands[:1]
        elif program in ("cp", "mv", "ln", "install"):
            operands = operands[:-1]
        elif program in LISTERS:
            operands = operands or ["."]
        elif program in ("pytest", "python", "python3", "sh", "bash"):
            operands = [word for word in operands if word.startswith("/")]
        elif program not in READERS | COPIERS:
            operands = []
        paths = map(self.absolute, [*operands, *command.reads])
        return [path for path in paths if path not in self.written]

    def foreign(self, command: Command) -> bool:
        """Whether a command reads anything but the working tree and the policy's own commits."""
        subcommand, words = git_call(command)
        if subcommand:
            revisions = sum(len(REVISION.findall(word)) for word in words)
            patches = subcommand == "log" and bool({"-p", "--patch"} & set(words))
            return not self.committed and (
                patches or revisions >= GIT_REVISIONS.get(subcommand, inf)
            )
        return command.program in FETCHERS or any(
            not self.brief.owns(path) or BY_PRODUCTS.search(path) for path in self.sources(command)
        )

    def advance(self, command: Command) -> None:
        subcommand, _ = git_call(command)
        if command.program in ("cd", "pushd"):
            self.folder = self.absolute(next(iter(command.operands), self.brief.workdir))
        if not self.foreign(command):
            self.written.update(self.targets(command))
        self.committed |= subcommand in GIT_WRITERS
        self.edited |= not read_only(command)


def read_only(command: Command) -> bool:
    harmless = command.program in READERS | LISTERS | INERT or git_call(command)[0] in GIT_READERS
    return harmless and not command.writes and not _in_place(command)


def copies(command: Command) -> bool:
    applies = git_call(command)[0] in ("checkout", "cherry-pick")
    return applies or command.program in COPIERS or bool(command.writes)


def _in_place(command: Command) -> bool:
    flags = (re.match(r"-[a-zA-Z]*i|--in-place", word) for word in command.arguments)
    return command.program in ("sed", "perl") and any(flags)
