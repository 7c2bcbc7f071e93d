"""A copy on the host of one of a sandbox's git stores.

The host's git reads only its objects, refs and index: never its configuration or its hooks.
"""

import re
import shutil
import subprocess
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from sandboxes.errors import SandboxRefused

AUTHOR = {"NAME": "Sandbox", "EMAIL": "sandbox@localhost", "DATE": "2000-01-01T00:00:00Z"}
ENVIRONMENT = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_NO_REPLACE_OBJECTS": "1",
    **{f"GIT_{who}_{key}": AUTHOR[key] for who in ("AUTHOR", "COMMITTER") for key in AUTHOR},
}
TIMEOUT_SECONDS = 1800


class Mirror:
    def __init__(self, path: str, folder: Path, settings: str, alternates: list[Path]) -> None:
        """`folder` holds the files of the store at `path`, whose `config` had these settings."""
        if re.search(r"^\s*refstorage\s*=\s*reftable", settings, re.I | re.M):
            raise SandboxRefused(f"cannot seal {path}: its refs are in the reftable format")
        self.path, self.folder = path, folder
        self.sha256 = bool(re.search(r"^\s*objectformat\s*=\s*sha256", settings, re.I | re.M))
        self.partial = any(folder.glob("objects/pack/*.promisor"))
        for each in ("objects/info", "refs"):
            (folder / each).mkdir(parents=True, exist_ok=True)
        (folder / "config").write_text(
            "[core]\nrepositoryformatversion = 1\nbare = true\n"
            + "[extensions]\nobjectformat = sha256\n" * self.sha256
        )
        (folder / "objects/info/alternates").write_text("".join(f"{a}\n" for a in alternates))

    def git(self, *arguments: str, lines: Iterable[str] = (), **variables: str) -> list[str]:
        """Run git on lines of input, and return its lines. With `-z`, NUL ends a line."""
        end = "\0" if "-z" in arguments else "\n"
        if not (program := shutil.which("git")):
            raise SandboxRefused(f"sealing {self.path} needs git on the service's machine")
        done = subprocess.run(
            [program, *arguments],
            input="".join(line + end for line in lines),
            env={**ENVIRONMENT, "GIT_DIR": str(self.folder), **variables},
            cwd=self.folder,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=TIMEOUT_SECONDS,
        )
        if done.returncode:
            raise SandboxRefused(f"cannot seal {self.path}: {done.stderr[-500:].strip()}")
        return done.stdout.split(end)[:-1]

    def inventory(self, **variables: str) -> dict[str, str]:
        """The type of every object, reachable or not."""
        form = "--batch-check=%(objectname) %(objecttype)"
        found = self.git("cat-file", "--batch-all-objects", "--unordered", form, **variables)
        return dict(line.split() for line in found)

    @cached_property
    def objects(self) -> dict[str, str]:
        return self.inventory()

    @cached_property
    def commits(self) -> set[str]:
        return {name for name, kind in self.objects.items() if kind == "commit"}

    @cached_property
    def refs(self) -> dict[str, tuple[str, str]]:
        """Each ref's object, and that of a tag's target."""
        found = self.git("for-each-ref", "--format=%(refname) %(objectname) %(*objectname)")
        rows = (line.split(" ") for line in found)
        return {ref: (name, peeled or name) for ref, name, peeled in rows}

    def head(self, git_folder: Path) -> tuple[str, str]:
        """The branch that a checkout is on and its commit. Either may be empty."""
        head = (git_folder / "HEAD").read_text(errors="surrogateescape").strip()
        if head.startswith("ref:"):
            branch = head.removeprefix("ref:").strip()
            return branch, self.refs.get(branch, ("", ""))[1]
        if head not in self.commits:
            raise SandboxRefused(f"cannot seal {self.path}: its HEAD is not a commit")
        return "", head

    def ancestors(self, commit: str) -> set[str]:
        return set(self.git("rev-list", commit)) if commit else set()

    def staged(self, index: Path) -> dict[str, tuple[str, str]]:
        """The mode and object of each path in an index."""
        rows = self.git("ls-files", "--stage", "-z", GIT_INDEX_FILE=str(index))
        fields = (re.split(r"[ \t]", row, maxsplit=3) for row in rows)
        return {path: (mode, name) for mode, name, _, path in fields}

    def add_blobs(self, contents: list[bytes]) -> list[str]:
        files = [self.folder / f"blob-{number}" for number in range(len(contents))]
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content)
        return self.git("hash-object", "-w", "--no-filters", "--stdin-paths", lines=map(str, files))

    def write_tree(self, files: dict[str, tuple[str, str]]) -> str:
        index = str(self.folder / "new-index")
        rows = (f"{mode} {name}\t{path}" for path, (mode, name) in files.items())
        self.git("update-index", "-z", "--index-info", lines=rows, GIT_INDEX_FILE=index)
        return self.git("write-tree", GIT_INDEX_FILE=index)[0]

    def pack(self, tips: list[str], objects: Path) -> dict[str, str]:
        """Fill a new folder of objects with what the tips reach, and list what it then holds."""
        (objects / "pack").mkdir(parents=True)
        if not tips:
            return {}
        missing = ["--missing=allow-any"] * self.partial
        target = str(objects / "pack/pack")
        options = ["--revs", "--delta-base-offset", "--quiet", *missing]
        (name,) = self.git("pack-objects", *options, target, lines=tips)
        if self.partial:
            Path(f"{target}-{name}.promisor").touch()
        return self.inventory(GIT_OBJECT_DIRECTORY=str(objects))

    def reachable(self, tips: list[str]) -> set[str]:
        missing = ["--missing=allow-any"] * self.partial
        listing = ["rev-list", "--objects", "--no-object-names", *missing, "--stdin"]
        return set(self.git(*listing, lines=tips)) if tips else set()
