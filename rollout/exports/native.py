"""The service's own row: an episode with its token arrays."""

from typing import Any

import msgspec

from rollout.records.episode import Episode

HEAD_FIELDS = ("episode_id", "task_id", "group_id", "domain", "status", "reward", "answer", "cause")
SEGMENT_FIELDS = ("agent", "reason", "token_ids", "loss_mask", "logprobs", "policy_versions")


def native_row(episode: Episode) -> dict[str, Any]:
    """The segments hold numpy arrays."""
    return {
        **{field: getattr(episode, field) for field in HEAD_FIELDS},
        "text_only": episode.text_only,
        "overridden": list(episode.overridden),
        "usage": msgspec.structs.asdict(episode.usage),
        "segments": [
            {field: getattr(segment, field) for field in SEGMENT_FIELDS}
            for segment in episode.segments
        ],
        "tool_calls": [msgspec.structs.asdict(call) for call in episode.tool_calls],
        "audit": msgspec.to_builtins(episode.audit),
    }
