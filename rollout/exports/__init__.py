"""Writes a run's episodes to a file. This runs on the client's side."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO, Literal

import orjson

from rollout.client.sync import Run
from rollout.exports.atif import trajectory
from rollout.exports.filters import Filters, keep
from rollout.exports.native import native_row
from rollout.exports.sft import samples
from rollout.exports.swebench import first_of_each_task, predictions
from rollout.records.episode import Episode
from rollout.records.errors import InvalidInput
from rollout.records.plurals import counted

Format = Literal["jsonl", "parquet", "atif", "sft", "swebench"]
NATIVE = ("jsonl", "parquet")


@dataclass
class Tally:
    written: int = 0
    removed: Counter[str] = field(default_factory=Counter)  # by the filter that removed them

    def __str__(self) -> str:
        removals = (f"\n{count:,} left out: {why}" for why, count in self.removed.items())
        return f"{counted(self.written, 'episode')} written." + "".join(removals)


def export(
    run: Run, path: Path, format: Format | None = None, filters: Filters | None = None
) -> Tally:
    """The file appears only once it is whole."""
    filters, tally = filters or Filters(), Tally()
    format = format or ("parquet" if path.suffix == ".parquet" else "jsonl")
    as_text = format in ("atif", "sft")

    def read() -> Iterable[Episode]:
        return run.episodes(conversations=as_text or filters.need_text)

    def chosen() -> Iterator[Episode]:
        episodes = keep(read, filters, tally.removed, played_only=format not in NATIVE)
        for episode in (
            first_of_each_task(episodes, tally.removed) if format == "swebench" else episodes
        ):
            tally.written += 1
            yield episode

    with replacing(path) as file:
        match format:
            case "jsonl":
                write_lines(map(native_row, chosen()), file)
            case "atif":
                model = run.status().policy
                write_lines((trajectory(episode, model) for episode in chosen()), file)
            case "sft":
                write_lines(chain.from_iterable(map(samples, chosen())), file)
            case "swebench":
                write_lines(predictions(run, chosen()), file)
            case "parquet":
                from rollout.exports.parquet import write_parquet

                write_parquet(chosen(), file)
    return tally


def write_lines(rows: Iterable[object], file: IO[bytes]) -> None:
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    file.writelines(orjson.dumps(row, option=options) for row in rows)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` on success. A pipe or device is written directly."""
    direct = path.exists() and (path.is_symlink() or not path.is_file())
    draft = path if direct else path.with_name(f".{path.name}.partial")
    try:
        with draft.open("wb") as file:
            yield file
        if not direct:
            draft.replace(path)
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from error
    finally:
        if not direct:
            draft.unlink(missing_ok=True)
