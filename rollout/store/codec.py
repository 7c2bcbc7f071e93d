"""Log entries as rows. This is the stored format: arrays are little-endian, text is MessagePack."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import zstandard
from msgspec import Struct, msgpack, structs

from rollout.records.extras import Extras
from rollout.records.log import Exchange, Floats, Reason, Span, Tokens, ToolResult, Turn


class Row(NamedTuple):
    agent: str
    turn: int
    part: int
    arrays: bytes | None
    body: bytes | None


class PackedTurn(Struct, frozen=True, array_like=True, gc=False):
    """A turn without its text. Its bytes join end to end, so a whole path is decoded at once."""

    agent: str
    number: int
    parent: int | None
    reason: Reason
    low: bytes = b""  # the lower 16 bits of each id, context first
    high: bytes = b""  # the upper 16, which are mostly zero, as a zstd frame
    logprobs: bytes = b""
    versions: tuple[Span, ...] = ()
    extras: dict[str, bytes] = {}

    @property
    def sampled_tokens(self) -> int:
        return len(self.logprobs) // 4

    def as_context(self) -> "PackedTurn":
        """The turn with none of its tokens trained."""
        extras = Extras.decode(self.extras).as_context().encode()
        return structs.replace(self, logprobs=b"", versions=(), extras=extras)


_compress = zstandard.ZstdCompressor(level=1).compress
_zstd = zstandard.ZstdDecompressor()
_exchange = msgpack.Decoder(Exchange).decode
_result = msgpack.Decoder(ToolResult).decode
packed_turn = msgpack.Decoder(PackedTurn).decode


def encode(entry: Turn | ToolResult) -> Row:
    if isinstance(entry, ToolResult):
        return Row(entry.agent, entry.turn, entry.index + 1, None, _compress(msgpack.encode(entry)))
    halves = np.concatenate([entry.context, entry.sampled], dtype="<i4").view("<u2")
    packed = PackedTurn(
        *(entry.agent, entry.number, entry.parent, entry.reason),
        low=halves[0::2].tobytes(),
        high=_compress(halves[1::2].tobytes()),
        logprobs=entry.logprobs.astype("<f4").tobytes(),
        versions=entry.versions,
        extras=entry.extras.encode(),
    )
    text = _compress(msgpack.encode(entry.exchange))
    return Row(entry.agent, entry.number, 0, msgpack.encode(packed), text)


def decode(row: Row) -> Turn | ToolResult:
    if row.arrays is None:
        return tool_result(row.body or b"")
    packed = packed_turn(row.arrays)
    tokens, logprobs = arrays_of([packed])
    split = len(tokens) - len(logprobs)
    return Turn(
        *(packed.agent, packed.number, packed.parent, packed.reason),
        context=tokens[:split],
        sampled=tokens[split:],
        logprobs=logprobs,
        versions=packed.versions,
        exchange=_exchange(_zstd.decompress(row.body)) if row.body else Exchange(),
        extras=Extras.decode(packed.extras),
    )


def tool_result(body: bytes) -> ToolResult:
    return _result(_zstd.decompress(body))


def arrays_of(turns: Sequence[PackedTurn]) -> tuple[Tokens, Floats]:
    """The turns' tokens, and their logprobs, end to end."""
    frames = _zstd.decompressobj(read_across_frames=True)
    high = np.frombuffer(frames.decompress(b"".join([turn.high for turn in turns])), "<u2")
    tokens = high.astype("<i4")
    tokens <<= 16
    tokens |= np.frombuffer(b"".join([turn.low for turn in turns]), "<u2")
    return tokens, np.frombuffer(b"".join([turn.logprobs for turn in turns]), "<f4")
