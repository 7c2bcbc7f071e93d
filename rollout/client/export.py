"""Episodes as JSON lines."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import orjson

from rollout.records.episode import Episode
from rollout.records.errors import InvalidInput

SEGMENT_FIELDS = ("agent", "reason", "token_ids", "loss_mask", "logprobs", "policy_versions")


def as_row(episode: Episode) -> dict[str, Any]:
    """The export's fields, with numpy arrays in the segments."""
    return {
        "episode_id": episode.episode_id,
        "task_id": episode.task_id,
        "group_id": episode.group_id,
        "status": episode.status,
        "reward": episode.reward,
        "answer": episode.answer,
        "cause": episode.cause,
        "usage": msgspec.to_builtins(episode.usage),
        "segments": [
            {field: getattr(segment, field) for field in SEGMENT_FIELDS}
            for segment in episode.segments
        ],
        "tool_calls": [msgspec.structs.asdict(call) for call in episode.tool_calls],
        "audit": msgspec.to_builtins(episode.audit),
    }


def write_jsonl(episodes: Iterable[Episode], path: Path) -> int:
    """Write the episodes and count them."""
    options, count = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE, 0
    try:
        with path.open("wb") as file:
            for episode in episodes:
                file.write(orjson.dumps(as_row(episode), option=options))
                count += 1
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from error
    return count
