"""The one writer of an attempt's log.

The engine is given exactly the tokens that are stored, and a turn is durable before it is returned.
Whatever the log already holds is returned from there, so an agent that is run again over its log
arrives where it was without a new model call or tool call.
"""

import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rollout.engines import Request
from rollout.engines.prompt import Prompt
from rollout.records.log import MAIN, Exchange, HarnessCall, Reason, Tokens, ToolResult, Turn
from rollout.records.message import Message, ToolCall, ToolSchema
from rollout.records.options import RunOptions
from rollout.store.journal import Journal
from rollout.tokens.policy import Policy
from rollout.tokens.renderer import Renderer
from rollout.tokens.text import TextPolicy

Observe = Callable[[ToolCall, str], Awaitable[tuple[str, int | None]]]
"""Runs a call under an id that is the same on every replay; returns its output and exit code."""


class BudgetSpent(Exception):
    """The episode may take no further turn. The text names the budget."""


class ContextFull(BudgetSpent):
    """The prompt leaves no room for a reply."""


@dataclass(frozen=True, slots=True)
class Draft:
    """The input of a turn that has not been sampled yet."""

    agent: str
    renderer: Renderer
    parent: "Head | None"
    reason: Reason
    messages: tuple[Message, ...]
    context: Tokens
    number: int | None = None  # for a caller whose turns come in no fixed order
    harness: HarnessCall | None = None

    def __len__(self) -> int:
        return len(self.context) + (len(self.parent.tokens) if self.parent else 0)


@dataclass(frozen=True, slots=True)
class Head:
    """A turn, and its segment up to and including it. Following one head twice makes a fork."""

    turn: Turn
    tokens: Prompt
    renderer: Renderer

    @property
    def reply(self) -> Message:
        return self.turn.exchange.reply

    def follow(self, messages: Sequence[Message]) -> Draft:
        context = self.renderer.continuation(self.turn, messages)
        return Draft(self.turn.agent, self.renderer, self, "fork", tuple(messages), context)


class Collector:
    def __init__(
        self, policy: Policy, journal: Journal, options: RunOptions, group: int = 0
    ) -> None:
        self._group = group
        self.policy, self.journal, self.options, self.log = policy, journal, options, journal.log
        self.max_context = options.max_context or policy.capabilities.max_context
        self._numbers: Counter[str] = Counter()
        self._sampled = sum(turn.reply_tokens for turn in self.log.turns.values())
        self._deadline = time.monotonic() + options.max_seconds - self.log.elapsed

    def open(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSchema] = (),
        *,
        agent: str = MAIN,
        reason: Reason = "start",
        variables: Mapping[str, Any] | None = None,
    ) -> Draft:
        """The first turn of a new segment."""
        options = self.options
        variables = {**options.chat_template_kwargs, **(variables or {})}
        renderer = self.policy.renderer(tools, options.tool_format, variables)
        return Draft(agent, renderer, None, reason, tuple(messages), renderer.opening(messages))

    async def sample(self, draft: Draft, *, max_tokens: int | None = None) -> Head:
        """Take the agent's next turn. Raises `BudgetSpent`, and logs nothing, if it may not."""
        number = self._numbers[draft.agent] if draft.number is None else draft.number
        turn = self.log.turns.get((draft.agent, number))
        # A replay must meet a full context where the first run did, so this comes before the log.
        if len(draft) >= self.max_context:
            raise ContextFull(f"the context of {self.max_context} tokens is full")
        room = 0 if turn else self._room(draft, max_tokens or self.options.max_tokens)
        self._numbers[draft.agent] += 1
        context = turn.context if turn else draft.context
        prompt = draft.parent.tokens + context if draft.parent else Prompt(context)
        turn = turn or await self._generate(draft, number, prompt, room)
        return Head(turn, prompt + turn.sampled, draft.renderer)

    async def observe(self, turn: Turn, index: int, run: Observe) -> Message:
        """The result of one of a turn's tool calls, as the message that answers it."""
        call = turn.exchange.reply.tool_calls[index]
        result = self.log.results.get((turn.agent, turn.number, index))
        if not result:
            started = time.time()
            output, exit_code = await run(call, f"{turn.agent}/{turn.number}/{index}")
            result = ToolResult(
                *(turn.agent, turn.number, index, call.name, call.arguments, output, exit_code),
                started=started,
                seconds=time.time() - started,
            )
            await self.journal.commit(result)
        return Message("tool", result.output, tool_call_id=call.id)

    def adopt(self, turn: Turn) -> None:
        """Count a turn that another server committed."""
        self.log.add(turn)
        self._sampled += turn.reply_tokens
        left = turn.exchange.started + self.options.max_seconds - time.time()
        self._deadline = min(self._deadline, time.monotonic() + left)

    def _room(self, draft: Draft, wanted: int) -> int:
        """The most tokens that the next reply may have."""
        options = self.options
        if time.monotonic() >= self._deadline:
            raise BudgetSpent(f"the budget of {options.max_seconds:g} seconds is spent")
        if options.max_episode_tokens:
            if self._sampled >= options.max_episode_tokens:
                raise BudgetSpent(f"the budget of {options.max_episode_tokens} tokens is spent")
            wanted = min(wanted, options.max_episode_tokens - self._sampled)
        return min(wanted, options.max_tokens, self.max_context - len(draft))

    async def _generate(self, draft: Draft, number: int, prompt: Prompt, room: int) -> Turn:
        started, renderer = time.time(), draft.renderer
        known = len(prompt) - len(draft.context)
        sampling = self.options
        if draft.harness and draft.harness.stop:
            sampling = sampling.model_copy(update={"stop": [*sampling.stop, *draft.harness.stop]})
        request = Request(prompt, sampling, room, renderer.stop_ids, self._group, known)
        prefix, counted = f"call_{number}_", None
        if isinstance(self.policy, TextPolicy):
            earlier = self.log.conversation(draft.parent.turn) if draft.parent else []
            said = await self.policy.converse(
                request, renderer, [*earlier, *draft.messages], prefix
            )
            if not said:
                raise ContextFull("the model's context is full")
            reply, message, counted = said
        else:
            reply = await self.policy.reply(request)
            message = renderer.parse(reply.tokens, prefix)
        tools = () if draft.parent else tuple(renderer.tools)
        turn = Turn(
            agent=draft.agent,
            number=number,
            parent=draft.parent.turn.number if draft.parent else None,
            reason=draft.reason,
            context=draft.context,
            sampled=reply.tokens,
            logprobs=reply.logprobs,
            versions=reply.versions,
            extras=reply.extras,
            exchange=Exchange(
                draft.messages,
                message,
                reply.finish,
                started,
                time.time() - started,
                tools,
                draft.harness,
                counted,
            ),
        )
        self._sampled += turn.reply_tokens
        await self.journal.commit(turn)
        return turn
