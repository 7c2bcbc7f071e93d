"""Gives each task an id that no other has. The ids wait on disk, so memory stays bounded."""

import hashlib
import sqlite3

from rollout.records.errors import InvalidInput
from rollout.records.task import Task


class Ids:
    def __init__(self) -> None:
        # With no name, the database is a temporary file behind a cache of 2 MB.
        self._seen = sqlite3.connect("", check_same_thread=False)
        self._seen.execute("PRAGMA journal_mode = OFF")
        self._seen.execute("CREATE TABLE ids (id TEXT PRIMARY KEY, place, repeats) WITHOUT ROWID")

    def register(self, task: Task, place: str) -> Task:
        """A task with no id is named by its digest, and its copies by that and a number."""
        if task.id is not None:
            self._claim(task.id, place)
            return task
        name = hashlib.sha256(task.to_json().encode()).hexdigest()[:16]
        if not self._insert(name, place):
            self._seen.execute("UPDATE ids SET repeats = repeats + 1 WHERE id = ?", (name,))
            name = f"{name}-{self._find(name)[1]}"
            self._claim(name, place)
        return task.model_copy(update={"id": name})

    def close(self) -> None:
        self._seen.close()

    def _claim(self, name: str, place: str) -> None:
        if not self._insert(name, place):
            raise InvalidInput(f"{place}: the id '{name}' is already used at {self._find(name)[0]}")

    def _insert(self, name: str, place: str) -> bool:
        insert = "INSERT OR IGNORE INTO ids VALUES (?, ?, 0)"
        return bool(self._seen.execute(insert, (name, place)).rowcount)

    def _find(self, name: str) -> tuple[str, int]:
        select = "SELECT place, repeats FROM ids WHERE id = ?"
        place, repeats = self._seen.execute(select, (name,)).fetchone()
        return place, repeats
