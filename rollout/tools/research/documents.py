"""The embedded provider: a folder of the user's documents, read once, at start-up."""

import asyncio
from pathlib import Path

from rollout.records.errors import InvalidInput
from rollout.tools.research.extract import Unreadable, extract_text
from rollout.tools.research.hits import PAGE_SIZE, Hit
from rollout.tools.research.passages import Index, passages_of

SCHEME = "doc:"
TYPES = {
    **dict.fromkeys([".txt", ".md", ".rst", ".tex", ".csv", ".json", ".jsonl"], "text/plain"),
    **dict.fromkeys([".html", ".htm"], "text/html"),
    ".pdf": "application/pdf",
}


class Documents:
    def __init__(self, folder: Path) -> None:
        self.texts = {
            SCHEME + path.relative_to(folder).as_posix(): _read(path)
            for path in sorted(folder.rglob("*"))
            if path.suffix.lower() in TYPES and path.is_file() and not _hidden(path, folder)
        }
        self._hits = [
            Hit(text.lstrip("# \r\n")[:100].partition("\n")[0].strip(), url, passage)
            for url, text in self.texts.items()
            for passage in passages_of(text)
        ]
        if not self._hits:
            raise InvalidInput(f"'documents': {folder} has no text in {', '.join(TYPES)} files")
        self._index = Index([f"{hit.title} {hit.snippet}" for hit in self._hits])

    async def search(self, query: str, page: int) -> list[Hit]:
        """The best passage of each matching document."""
        best: dict[str, Hit] = {}
        for position in await asyncio.to_thread(self._index.matches, query):
            best.setdefault(self._hits[position].url, self._hits[position])
            if len(best) == page * PAGE_SIZE:
                break
        return list(best.values())[(page - 1) * PAGE_SIZE :]


def _hidden(path: Path, folder: Path) -> bool:
    return any(part.startswith(".") for part in path.relative_to(folder).parts)


def _read(path: Path) -> str:
    try:
        return extract_text(path.read_bytes(), TYPES[path.suffix.lower()]).replace("\r\n", "\n")
    except (OSError, Unreadable) as error:
        raise InvalidInput(f"'documents': cannot read {path}: {error}") from error
