"""Conversations: the segments of a log, as messages."""

from msgspec import Struct

from rollout.records.log import Log, Reason, Turn
from rollout.records.message import Message, ToolSchema
from rollout.records.paths import Path, paths_of


class Line(Struct, frozen=True, omit_defaults=True):
    message: Message
    # Where a reply's tokens lie in the segment. None for all that does not train here.
    sampled: tuple[int, int] | None = None


class Conversation(Struct, frozen=True):
    agent: str
    reason: Reason
    tools: tuple[ToolSchema, ...]
    lines: list[Line]


def conversations_of(log: Log) -> list[Conversation]:
    """One for each segment, in the segments' order."""
    return [_conversation(log, path) for path in paths_of(log.turns.values())]


def _conversation(log: Log, path: Path[Turn]) -> Conversation:
    lines: list[Line] = []
    end = 0
    for position, turn in enumerate(path.turns):
        start = end + len(turn.context)
        end = start + len(turn.sampled)
        lines += map(Line, turn.exchange.messages)
        lines.append(Line(turn.exchange.reply, (start, end) if position >= path.shared else None))
    first, last = path.turns[0], path.turns[-1]
    for index, call in enumerate(last.exchange.reply.tool_calls):  # results that no turn followed
        if result := log.results.get((last.agent, last.number, index)):
            lines.append(Line(Message("tool", result.output, tool_call_id=call.id)))
    return Conversation(first.agent, path.reason, first.exchange.tools, lines)
