"""Decides what a request continues: a stored segment if it can, or a new one, with a reason."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from msgspec import json, structs

from rollout.gateway.ask import Ask, Refusal
from rollout.gateway.history import Node, Step, answer_of
from rollout.records.log import MAIN, HarnessCall, Reason
from rollout.records.message import Message, ToolSchema
from rollout.tokens.collector import Collector, Draft, Head
from rollout.tokens.dialect import QUESTION

PROBE_THOUGHT = "Probe-reasoning."


@dataclass(slots=True)
class Persona:
    """The conversations under one system prompt."""

    agent: str
    longest: int = 0  # in messages
    ongoing: bool = False  # whether any has gone past its first turn


@dataclass(frozen=True, slots=True)
class Place:
    """Where a request's messages leave the known conversations."""

    messages: list[Message]
    step: Step | None  # the last turn that they replay

    @property
    def added(self) -> list[Message]:
        return self.messages[self.step.node.depth :] if self.step else self.messages


class Conversations:
    def __init__(self) -> None:
        self.steps: dict[int, Step] = {}
        self.calls: dict[str, tuple[Step, int]] = {}  # by id: the turn, and the place in its reply
        self._roots: dict[bytes, Node] = {}
        self._personas: dict[str, Persona] = {}
        self._agents_with_tools: set[str] = set()

    def locate(self, ask: Ask) -> Place:
        messages, root = ask.messages, self._root(ask.tools, ask.template_kwargs)
        if ask.after is not None:
            if not (earlier := self.steps.get(ask.after)):
                raise Refusal("'previous_response_id' names no response of this session")
            messages = _joined(earlier.conversation(), messages)
        if not messages or messages[-1].role == "assistant":
            raise Refusal("the last message must be a user's or a tool's; a reply has no prefill")
        return Place(messages, root.latest_step(messages))

    def draft(self, place: Place, ask: Ask, collector: Collector) -> Draft:
        step, added = place.step, place.added
        rewritten = any(message.role == "assistant" for message in added)
        if step and not (collector.options.old_reasoning == "template" and _forgets(step, added)):
            draft = step.head.follow(_with_our_ids(place))
            return replace(draft, reason="compaction") if rewritten else draft
        persona = self._personas.get(_system(place.messages))
        others = len(self._agents_with_tools)
        new_agent = f"subagent-{others}" if ask.tools and others else MAIN
        return collector.open(
            place.messages,
            ask.tools,
            agent=persona.agent if persona else new_agent,
            reason="compaction" if step else _reason(persona, place.messages, bool(ask.tools)),
            variables=ask.template_kwargs,
        )

    def enter(self, draft: Draft, call: HarnessCall) -> Node:
        """Note that a request is made, and return the node of its last message."""
        if draft.parent:
            parent = self.steps[draft.parent.turn.number]
            parent.continued = True
            return parent.node.grow(draft.messages)
        self._personas.setdefault(_system(draft.messages), Persona(draft.agent))
        if tools := draft.renderer.tools:
            self._agents_with_tools.add(draft.agent)
        return self._root(tools, call.template_kwargs).grow(draft.messages)

    def add(self, head: Head, asked: Node, call: HarnessCall) -> Step:
        """Add the turn that answered the request which ended at `asked`."""
        turn = head.turn
        parent = None if turn.parent is None else self.steps[turn.parent]
        answer = answer_of(turn, len(head.tokens), call.stop)
        step = self.steps[turn.number] = Step(
            head,
            answer,
            asked.grow([answer.message]),
            parent,
            system=parent.system if parent else _system(turn.exchange.messages),
            reasoned=bool(answer.message.reasoning or (parent and parent.reasoned)),
        )
        step.node.steps.append(step)
        self.calls |= {each.id: (step, n) for n, each in enumerate(answer.message.tool_calls)}
        persona = self._personas[step.system]
        persona.longest = max(persona.longest, step.node.depth)
        persona.ongoing |= parent is not None
        return step

    def last_word(self) -> Step | None:
        """The main agent's latest turn. A side request counts only if there is nothing else."""
        own = [step for _, step in sorted(self.steps.items()) if step.head.turn.agent == MAIN]
        working = [step for step in own if step.head.turn.reason != "auxiliary"]
        return working[-1] if working else next(iter(own), None)

    def _root(self, tools: Sequence[ToolSchema], variables: Mapping[str, Any]) -> Node:
        """Tools and template variables are part of a segment's first tokens."""
        key = json.encode((tools, variables))
        return self._roots.get(key) or self._roots.setdefault(key, Node())


def _reason(persona: Persona | None, messages: Sequence[Message], tools: bool) -> Reason:
    """Why a request that replays no turn starts a segment."""
    replays = any(message.role == "assistant" for message in messages)
    if not (tools or replays or (persona and persona.ongoing)):
        return "auxiliary"  # until it is continued: see `paths_of`
    if not persona:
        return "start"
    return "compaction" if replays or len(messages) < persona.longest else "restart"


def _system(messages: Sequence[Message]) -> str:
    return messages[0].content if messages[0].role == "system" else ""


def _joined(earlier: list[Message], later: list[Message]) -> list[Message]:
    """A system prompt in `later` takes the place of the earlier one."""
    if later and later[0].role == "system":
        return [later[0], *earlier[earlier[0].role == "system" :], *later[1:]]
    return earlier + later


def _with_our_ids(place: Place) -> list[Message]:
    """The added messages, with results that name calls as the stored reply does."""
    assert place.step
    ours = place.step.answer.message.tool_calls
    theirs = place.messages[place.step.node.depth - 1].tool_calls
    ids = {their.id: our.id for their, our in zip(theirs, ours, strict=True) if their.id != our.id}
    return [
        structs.replace(each, tool_call_id=ids[each.tool_call_id])
        if each.role == "tool" and each.tool_call_id in ids
        else each
        for each in place.added
    ]


def _forgets(step: Step, added: Sequence[Message]) -> bool:
    """Whether the chat template would now drop reasoning that the step's segment holds."""
    if not step.reasoned:
        return False
    probe = structs.replace(step.answer.message, reasoning=PROBE_THOUGHT)
    return PROBE_THOUGHT not in step.head.renderer.dialect.render([QUESTION, probe, *added])
