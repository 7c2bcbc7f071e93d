"""Records as protobuf messages, in both directions."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, TypeVar, cast

import msgspec
import numpy as np
from google.protobuf.message import Message

from rollout.records.audit import Audit
from rollout.records.conversation import Conversation, Line
from rollout.records.episode import Episode, Status, Usage
from rollout.records.extras import Extras
from rollout.records.log import Reason, Span, ToolResult
from rollout.records.segment import Segment
from rollout.v1 import episode_pb2 as pb

S = TypeVar("S", bound=msgspec.Struct)

PIECE_BYTES = 3 << 18  # a multiple of every array's item size


def struct_of(kind: type[S], message: Message) -> S:
    """Read a message whose fields are the record's, with None for an unset optional one."""
    fields: dict[str, Any] = {
        field.name: getattr(message, field.name)
        if not field.has_presence or message.HasField(field.name)
        else None
        for field in message.DESCRIPTOR.fields
    }
    return kind(**fields)


def parts_of(episode: Episode) -> Iterator[dict[str, Any]]:
    """The fields of each `Part`. A message would be copied again for each one that holds it."""
    yield {
        "episode": pb.EpisodeHead(
            episode_id=episode.episode_id,
            task_id=episode.task_id,
            group_id=episode.group_id,
            status=episode.status,
            reward=episode.reward,
            answer=episode.answer,
            cause=episode.cause,
            domain=episode.domain,
            usage=pb.Usage(**msgspec.structs.asdict(episode.usage)),
            window=episode.window,
            teacher=episode.teacher,
            overridden=episode.overridden,
            audit_json=_json(episode.audit),
        )
    }
    for segment in episode.segments:
        yield {"segment": {"agent": segment.agent, "reason": segment.reason}}
        arrays = {
            "token_ids": segment.token_ids.tobytes(),
            "spans": np.fromiter(chain.from_iterable(segment.spans), "<i4").tobytes(),
            "logprobs": segment.sampled_logprobs.tobytes(),
        }
        for start in range(0, max(map(len, arrays.values())), PIECE_BYTES):
            piece = slice(start, start + PIECE_BYTES)
            yield {"tokens": {name: data[piece] for name, data in arrays.items()}}
        for name, data in segment.extras.encode().items():
            for start in range(0, len(data), PIECE_BYTES):
                yield {"tokens": {"extras": {name: data[start : start + PIECE_BYTES]}}}
    for result in episode.tool_calls:
        fields = msgspec.structs.asdict(result)
        fields["arguments_json"] = _json(fields.pop("arguments"))
        yield {"tool_call": fields}
    for conversation in episode.conversations:
        yield {"conversation_json": _json(msgspec.structs.replace(conversation, lines=[]))}
        yield from ({"line_json": _json(line)} for line in conversation.lines)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def episodes_of(parts: Iterable[pb.Part]) -> Iterator[Episode]:
    episode: list[pb.Part] = []
    for part in parts:
        if episode and part.HasField("episode"):
            yield _assemble(episode)
            episode = []
        episode.append(part)
    if episode:
        yield _assemble(episode)


def _assemble(parts: list[pb.Part]) -> Episode:
    head, calls, conversations = parts[0].episode, [], []
    segments: list[tuple[pb.SegmentHead, list[pb.Tokens]]] = []
    for part in parts[1:]:
        match part.WhichOneof("part"):
            case "segment":
                segments.append((part.segment, []))
            case "tokens":
                segments[-1][1].append(part.tokens)
            case "tool_call":
                calls.append(_tool_result(part.tool_call))
            case "conversation_json":
                conversations.append(msgspec.json.decode(part.conversation_json, type=Conversation))
            case "line_json":
                conversations[-1].lines.append(msgspec.json.decode(part.line_json, type=Line))
    return Episode(
        episode_id=head.episode_id,
        task_id=head.task_id,
        group_id=head.group_id,
        status=cast(Status, head.status),
        reward=head.reward if head.HasField("reward") else None,
        answer=head.answer,
        cause=head.cause,
        domain=head.domain,
        usage=struct_of(Usage, head.usage),
        audit=msgspec.json.decode(head.audit_json, type=Audit),
        segments=[_segment(*each) for each in segments],
        tool_calls=calls,
        window=head.window if head.HasField("window") else None,
        teacher=head.teacher,
        overridden=tuple(head.overridden),
        conversations=conversations,
    )


def _segment(head: pb.SegmentHead, pieces: list[pb.Tokens]) -> Segment:
    def joined(field: str, dtype: str) -> Any:
        return np.frombuffer(bytearray().join(getattr(each, field) for each in pieces), dtype)

    names = {name for each in pieces for name in each.extras}
    extras = {name: b"".join(each.extras.get(name, b"") for each in pieces) for name in names}
    return Segment(
        agent=head.agent,
        reason=cast(Reason, head.reason),
        token_ids=joined("token_ids", "<i4"),
        spans=list(map(Span._make, joined("spans", "<i4").reshape(-1, 3).tolist())),
        sampled_logprobs=joined("logprobs", "<f4"),
        extras=Extras.decode(extras),
    )


def _tool_result(call: pb.ToolCall) -> ToolResult:
    return ToolResult(
        agent=call.agent,
        turn=call.turn,
        index=call.index,
        name=call.name,
        arguments=msgspec.json.decode(call.arguments_json),
        output=call.output,
        exit_code=call.exit_code if call.HasField("exit_code") else None,
        started=call.started,
        seconds=call.seconds,
        self_reported=call.self_reported,
    )
