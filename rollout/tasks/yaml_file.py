"""The rows of a YAML file: each document is a task or a list of them."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO

import yaml

from rollout.records.errors import InvalidInput
from rollout.records.task import MAX_TASK_BYTES

TAG = "tag:yaml.org,2002:"
# YAML would read `id: 1.10` as 1.1, `answer: no` as false and `answer: 12:30` as 750.
TEXT_KEYS = {"id", "task_id", "version", "prompt", "question", "answer", "command", "solution"}
TEXT_KEYS |= {"setup", "files", "env"}
MAX_VALUES = MAX_TASK_BYTES // 16
MAX_DEPTH = 64


def yaml_rows(file: IO[bytes], path: Path) -> Iterator[tuple[str, object]]:
    loader = yaml.CSafeLoader(file)
    try:
        while loader.check_node():
            document = loader.get_node()
            assert document
            for node in document.value if isinstance(document, yaml.SequenceNode) else [document]:
                place = f"{path}:{node.start_mark.line + 1}"
                _keep_text(node, place)
                if (row := loader.construct_document(node)) is not None:
                    yield place, row
    except yaml.YAMLError as error:
        raise InvalidInput(f"{path}: not YAML: {error}") from None


def _keep_text(row: yaml.Node, place: str) -> None:
    """Mark dates, and the values of `TEXT_KEYS`, as strings. Aliases count each time."""
    pending = [(row, False, 0)]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        node, text, depth = pending.pop()
        if depth > MAX_DEPTH:
            break
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                pending.append((value, text or str(key.value) in TEXT_KEYS, depth + 1))
        elif isinstance(node, yaml.SequenceNode):
            pending += [(each, text, depth + 1) for each in node.value]
        elif node.tag == f"{TAG}timestamp" or (text and node.tag != f"{TAG}null"):
            node.tag = f"{TAG}str"
    raise InvalidInput(f"{place}: a task may hold {MAX_VALUES:,} values, {MAX_DEPTH} deep")
