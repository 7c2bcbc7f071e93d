"""The conversations of a session, as a tree of the messages that the harness has seen.

A harness sends its whole history each time, seldom quite as it got it. Two messages are the same
here if they differ only in reasoning, call ids, the layout of JSON, default arguments that the
harness filled in, or the space around a reply.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import structs

from rollout.gateway.ask import Answer
from rollout.records.log import Turn
from rollout.records.message import Message, ToolCall
from rollout.tokens.collector import Head

INVALID_CALL = "invalid_tool_call"


@dataclass(eq=False, slots=True)
class Node:
    """One message, after those of the nodes above it."""

    calls: Sequence[ToolCall] = ()
    depth: int = 0
    children: dict[tuple[str, str], list["Node"]] = field(default_factory=dict)
    steps: list["Step"] = field(default_factory=list)  # the turns that gave this reply
    asked: bool = False  # whether a request has ended here

    def child(self, message: Message) -> "Node | None":
        near, calls = None, message.tool_calls
        for child in self.children.get(_text(message), ()):
            if not (calls or child.calls) or _same(child.calls, calls):
                return child
            if _filled_in(child.calls, calls):
                near = child
        return near

    def grow(self, messages: Sequence[Message]) -> "Node":
        """The node at the end of these messages, which are added where they are new."""
        node = self
        for message in messages:
            siblings = node.children.setdefault(_text(message), [])
            child = next((each for each in siblings if _same(each.calls, message.tool_calls)), None)
            if not child:
                siblings.append(child := Node(message.tool_calls, node.depth + 1))
            node = child
        return node

    def latest_step(self, messages: Sequence[Message]) -> "Step | None":
        """The last turn that these messages replay."""
        node, deepest = self, None
        for message in messages:
            if not (child := node.child(message)):
                break
            node = child
            deepest = node if node.steps else deepest
        if not deepest:
            return None
        replayed = messages[deepest.depth - 1]
        return max(deepest.steps, key=lambda step: step.likeness(replayed))


@dataclass(eq=False, slots=True)
class Step:
    """A turn, in its place in the tree."""

    head: Head
    answer: Answer
    node: Node
    parent: "Step | None"
    system: str  # the prompt that its conversation began with
    reasoned: bool  # whether its segment holds any sampled reasoning
    continued: bool = False

    def likeness(self, replayed: Message) -> tuple[bool, bool, bool, int]:
        """Tells apart the turns that gave the same reply to the same conversation."""
        given = self.answer.message
        same_ids = [call.id for call in given.tool_calls] == [c.id for c in replayed.tool_calls]
        same_reasoning = given.reasoning == replayed.reasoning.strip()
        return same_ids, same_reasoning, not self.continued, self.answer.turn

    def conversation(self) -> list[Message]:
        backwards: list[Message] = []
        step: Step | None = self
        while step:
            backwards += [step.answer.message, *reversed(step.head.turn.exchange.messages)]
            step = step.parent
        return backwards[::-1]


def answer_of(turn: Turn, length: int, stops: Sequence[str]) -> Answer:
    """A turn as the harness is shown it. `length` counts its segment's tokens, its own included."""
    exchange, sampled = turn.exchange, len(turn.sampled)
    reply = exchange.reply
    stop = min(
        (each for each in stops if each in reply.content), key=reply.content.find, default=""
    )
    if stop:
        reply = structs.replace(reply, content=reply.content.partition(stop)[0])
    if any(call.error for call in reply.tool_calls):
        reply = structs.replace(reply, tool_calls=tuple(map(_as_valid, reply.tool_calls)))
    usage = exchange.counted or (length - sampled, sampled)
    return Answer(turn.number, reply, exchange.finish, stop or None, *usage, int(exchange.started))


def _as_valid(call: ToolCall) -> ToolCall:
    """The dialects have no form for a broken call, and harnesses do answer an unknown tool."""
    return ToolCall(INVALID_CALL, {"error": call.error}, call.id) if call.error else call


def _text(message: Message) -> tuple[str, str]:
    role = message.role
    return role, message.content.strip() if role == "assistant" else message.content


def _same(ours: Sequence[ToolCall], theirs: Sequence[ToolCall]) -> bool:
    return [(c.name, c.arguments) for c in ours] == [(c.name, c.arguments) for c in theirs]


def _filled_in(ours: Sequence[ToolCall], theirs: Sequence[ToolCall]) -> bool:
    return len(ours) == len(theirs) and all(
        mine.name == other.name and mine.arguments.items() <= other.arguments.items()
        for mine, other in zip(ours, theirs, strict=True)
    )
