"""Finds the rows of a file, a folder or a data set on the Hugging Face Hub."""

import re
from pathlib import Path

from rollout.records.errors import InvalidInput
from rollout.records.options.reading import ReadOptions
from rollout.tasks.files import READERS, Rows, file_rows, file_type, without_nulls

HUB = "hf://"
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def read_rows(source: str, options: ReadOptions) -> Rows:
    """The row of a Harbor task is its folder."""
    path = Path(source).expanduser()
    if source.startswith(HUB):
        return hub_rows(source.removeprefix(HUB).removeprefix("datasets/"), options)
    if HUB_NAME.fullmatch(source) and not path.parent.exists() and file_type(path) not in READERS:
        return hub_rows(source, options)
    if options.split or options.subset:
        raise InvalidInput(f"--split and --subset are for the Hugging Face Hub, not for {path}")
    return _folder_rows(path) if path.is_dir() else file_rows(path)


def _folder_rows(folder: Path) -> Rows:
    paths = list(_walk(folder))
    if harbor := [path for path in paths if path.is_dir()]:
        yield from ((str(path), path) for path in harbor)
    elif paths:
        for path in paths:
            yield from file_rows(path)
    else:
        raise InvalidInput(f"{folder} holds no task.toml, and no {', '.join(READERS)} file")


def _walk(path: Path) -> list[Path]:
    """Task files and Harbor tasks, by name."""
    if not path.is_dir():
        return [path] if file_type(path) in READERS else []
    if (path / "task.toml").exists():
        return [path]
    visible = (child for child in sorted(path.iterdir()) if not child.name.startswith("."))
    return [found for child in visible for found in _walk(child)]


def hub_rows(name: str, options: ReadOptions) -> Rows:
    try:
        from datasets import load_dataset
    except ImportError:
        raise InvalidInput(f"{name} is no file; for the Hub, install the `hub` extra") from None
    try:
        splits = load_dataset(name, options.subset, streaming=True)
        split = options.split or (next(iter(splits)) if len(splits) == 1 else None)
        if split not in splits:
            raise ValueError(f"choose --split from {', '.join(splits)}")
        for number, row in enumerate(splits[split], 1):
            yield f"{name}, {split} row {number}", without_nulls(row)
    except Exception as error:  # the library has no base class for its errors
        raise InvalidInput(f"cannot read {name} from the Hugging Face Hub: {error}") from error
