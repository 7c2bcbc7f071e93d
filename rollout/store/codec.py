"""Log entries as rows. This is the stored format: arrays are little-endian, text is MessagePack."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import zstandard
from msgspec import Struct, msgpack

from rollout.records.extras import Extras
from rollout.records.log import Exchange, Reason, Span, ToolResult, Turn


class Row(NamedTuple):
    agent: str
    turn: int
    part: int
    arrays: bytes | None
    body: bytes | None


class _Arrays(Struct, array_like=True):
    parent: int | None
    reason: Reason
    planes: bytes  # context and sampled ids; byte planes compress far better than whole ints
    logprobs: bytes
    versions: tuple[Span, ...]
    extras: dict[str, bytes]


_compress = zstandard.ZstdCompressor(level=1).compress
_decompress = zstandard.ZstdDecompressor().decompress
_arrays = msgpack.Decoder(_Arrays).decode
_exchange = msgpack.Decoder(Exchange).decode
_result = msgpack.Decoder(ToolResult).decode
_NO_TEXT = Exchange()


def encode(entry: Turn | ToolResult) -> Row:
    if isinstance(entry, ToolResult):
        return Row(entry.agent, entry.turn, entry.index + 1, None, _compress(msgpack.encode(entry)))
    tokens = np.concatenate([entry.context, entry.sampled], dtype="<i4")
    planes = _compress(tokens.view(np.uint8).reshape(-1, 4).T.tobytes())
    logprobs = entry.logprobs.astype("<f4").tobytes()
    arrays = msgpack.encode(
        _Arrays(entry.parent, entry.reason, planes, logprobs, entry.versions, entry.extras.encode())
    )
    return Row(entry.agent, entry.number, 0, arrays, _compress(msgpack.encode(entry.exchange)))


def decode(row: Row) -> Turn | ToolResult:
    return next(decode_all([row]))


def decode_all(rows: Sequence[Sequence[Any]]) -> Iterator[Turn | ToolResult]:
    """Rows with the fields of `Row`. Their planes are joined at once, which is far faster."""
    stored = [_arrays(row[3]) for row in rows if row[3] is not None]
    planes = [_decompress(each.planes) for each in stored]
    joined = np.concatenate([np.ndarray((4, len(p) // 4), np.uint8, p) for p in planes or [b""]], 1)
    tokens, end = np.stack(list(joined), 1).view("<i4").ravel(), 0
    turns = zip(stored, planes, strict=True)
    for agent, number, _, packed, body in rows:
        if packed is None:
            yield _result(_decompress(body or b""))
            continue
        arrays, own = next(turns)
        logprobs = np.frombuffer(arrays.logprobs, "<f4")
        start, end = end, end + len(own) // 4
        split = end - len(logprobs)
        yield Turn(
            agent=agent,
            number=number,
            parent=arrays.parent,
            reason=arrays.reason,
            context=tokens[start:split],
            sampled=tokens[split:end],
            logprobs=logprobs,
            versions=arrays.versions,
            exchange=_exchange(_decompress(body)) if body else _NO_TEXT,
            extras=Extras.decode(arrays.extras),
        )
