"""The native row as Parquet. What has no fixed shape, arguments and findings, is JSON text."""

from collections.abc import Iterable
from typing import IO, Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from rollout.exports.native import HEAD_FIELDS, native_row
from rollout.records.episode import Episode, Usage

ROW_GROUP_TOKENS = 4_000_000
ROW_GROUP_EPISODES = 2_000

SEGMENT = {
    "agent": pa.string(),
    "reason": pa.string(),
    "token_ids": pa.list_(pa.int32()),
    "loss_mask": pa.list_(pa.uint8()),
    "logprobs": pa.list_(pa.float32()),
    "policy_versions": pa.list_(pa.int32()),
}
TOOL_CALL = {
    "agent": pa.string(),
    "turn": pa.int32(),
    "name": pa.string(),
    "arguments": pa.string(),
    "output": pa.string(),
    "exit_code": pa.int32(),
    "self_reported": pa.bool_(),
}
USAGE = {name: pa.from_numpy_dtype(kind) for name, kind in Usage.__annotations__.items()}
SCHEMA = pa.schema(
    {
        **{field: pa.float64() if field == "reward" else pa.string() for field in HEAD_FIELDS},
        "text_only": pa.bool_(),
        "overridden": pa.list_(pa.string()),
        "usage": pa.struct(USAGE),
        "segments": pa.list_(pa.struct(SEGMENT)),
        "tool_calls": pa.list_(pa.struct(TOOL_CALL)),
        "audit": pa.struct({"verdict": pa.string(), "findings": pa.list_(pa.string())}),
    }
)


def write_parquet(episodes: Iterable[Episode], file: IO[bytes]) -> None:
    with pq.ParquetWriter(file, SCHEMA, compression="zstd") as writer:
        rows, tokens = [], 0
        for episode in episodes:
            rows.append(_row(episode))
            tokens += sum(len(segment.token_ids) for segment in episode.segments)
            if tokens >= ROW_GROUP_TOKENS or len(rows) >= ROW_GROUP_EPISODES:
                writer.write_table(pa.Table.from_pylist(rows, SCHEMA))
                rows, tokens = [], 0
        writer.write_table(pa.Table.from_pylist(rows, SCHEMA))


def _row(episode: Episode) -> dict[str, Any]:
    row = native_row(episode)
    for call in row["tool_calls"]:
        call["arguments"] = orjson.dumps(call["arguments"])
    row["audit"]["findings"] = list(map(orjson.dumps, row["audit"].get("findings", ())))
    return row
