"""One attempt at an episode, as a harness sees it: model calls in, durable answers out.

A call is sampled in a task of its own, so it is recorded even if the harness stops waiting, and a
retry is given the same answer.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from msgspec import json

from rollout.engines.prompt import Prompt
from rollout.gateway.ask import Answer, Ask, Overflow, Refusal
from rollout.gateway.conversations import Conversations
from rollout.gateway.history import Node
from rollout.gateway.reports import new_reports
from rollout.records.episode import Ending
from rollout.records.errors import InvalidInput, RolloutError
from rollout.records.log import HarnessCall, Turn
from rollout.records.options import RunOptions
from rollout.records.options.sampling import Sampling
from rollout.tokens.collector import BudgetSpent, Collector, ContextFull, Draft, Head

T = TypeVar("T")

MAX_STOPS = 4  # vLLM refuses more
NEUTRAL = {"tool_choice": "auto", "response_format": "text"}


class Session:
    def __init__(self, collector: Collector) -> None:
        self.collector = collector
        self.over = asyncio.Event()  # a budget is spent, or there was a fault
        self.fault: RolloutError | None = None
        self.truncation = ""  # the budget for which the latest call was refused
        self._conversations = Conversations()
        self._numbers = itertools.count()
        self._answers: dict[tuple[Node, str], Answer | asyncio.Task[Answer]] = {}
        self._sampling: set[asyncio.Task[Answer]] = set()

    @property
    def busy(self) -> bool:
        return bool(self._sampling)

    async def answer(self, ask: Ask, number: int | None = None) -> Answer:
        """`number` is for a session that several servers share, which cannot count for itself."""
        call = self._call(ask)
        place = self._conversations.locate(ask)
        for result in new_reports(place, self._conversations, self.collector.log):
            await self._guarded(self.collector.journal.commit(result))
        draft = self._conversations.draft(place, ask, self.collector)
        if len(draft) >= (limit := self.collector.max_context):
            raise self.overflow(len(draft), limit)
        asked = self._conversations.enter(draft, call)
        key = (asked, ask.idempotency_key)
        if not (known := self._answers.get(key) if ask.retry or ask.idempotency_key else None):
            self._check_turns()
            self.truncation = ""
            draft = replace(
                draft,
                reason="fork" if asked.asked and draft.reason != "auxiliary" else draft.reason,
                number=next(self._numbers) if number is None else number,
                harness=call,
            )
            asked.asked = True
            known = self._answers[key] = asyncio.create_task(self._sample(draft, call, key, ask))
            self._sampling.add(known)
            known.add_done_callback(self._settle)
        return known if isinstance(known, Answer) else await asyncio.shield(known)

    def count_tokens(self, ask: Ask) -> int:
        place = self._conversations.locate(ask)
        return len(self._conversations.draft(place, ask, self.collector))

    def overflow(self, tokens: int, limit: int) -> Overflow:
        """The harness may shorten its history and go on. If it does not, it was truncated."""
        self.truncation = f"the context of {limit} tokens is full"
        return Overflow(tokens, limit)

    def restore(self, turns: Iterable[Turn]) -> None:
        """Take in turns that were logged elsewhere."""
        policy, options = self.collector.policy, self.collector.options
        steps = self._conversations.steps
        for turn in sorted(turns, key=lambda turn: turn.number):
            if turn.number in steps:
                continue
            call = turn.exchange.harness or HarnessCall()
            if parent := None if turn.parent is None else steps[turn.parent].head:
                renderer, prompt = parent.renderer, parent.tokens + turn.context
            else:
                variables = options.chat_template_kwargs | call.template_kwargs
                renderer = policy.renderer(turn.exchange.tools, options.tool_format, variables)
                prompt = Prompt(turn.context)
            messages = turn.exchange.messages
            draft = Draft(turn.agent, renderer, parent, turn.reason, messages, turn.context)
            asked = self._conversations.enter(draft, call)
            asked.asked = True
            step = self._conversations.add(Head(turn, prompt + turn.sampled, renderer), asked, call)
            self._answers[asked, call.idempotency_key] = step.answer
            self.collector.adopt(turn)

    async def close(self) -> None:
        """Abort the calls that nobody waits for any more."""
        for task in self._sampling:
            task.cancel()
        await asyncio.gather(*self._sampling, return_exceptions=True)

    def ending(self, answer: str | None = None, trouble: str = "") -> Ending:
        """By default, the answer is the last reply. `trouble` is why the harness gave up."""
        last, turns = self._conversations.last_word(), self.collector.log.turns.values()
        if answer is None:
            answer = last.answer.message.content if last else ""
        cut = "the last reply ran out of tokens" if last and last.answer.finish == "length" else ""
        cause = self.truncation or trouble or cut
        calls = (turn.exchange.harness for turn in turns)
        return Ending(
            "truncated" if cause else "completed",
            answer,
            cause,
            self_reported=True,
            overridden=tuple(sorted({each for call in calls if call for each in call.overridden})),
        )

    def _call(self, ask: Ask) -> HarnessCall:
        options = self.collector.options
        if ask.stop and (len(ask.stop) > (room := MAX_STOPS - len(options.stop)) or "" in ask.stop):
            raise Refusal(f"give at most {room} stop sequences, none of them empty")
        overridden = _overridden(ask.wishes, options)
        return HarnessCall(ask.template_kwargs, tuple(ask.stop), overridden, ask.idempotency_key)

    def _check_turns(self) -> None:
        limit = self.collector.options.max_turns
        sampling = sum(not task.done() for task in self._sampling)
        if len(self._conversations.steps) + sampling >= limit:
            raise self._out_of_budget(f"the budget of {limit} turns is spent")

    def _out_of_budget(self, cause: str) -> Refusal:
        self.truncation = cause
        self.over.set()
        return Refusal(cause, 403, "budget_spent")

    async def _sample(
        self, draft: Draft, call: HarnessCall, key: tuple[Node, str], ask: Ask
    ) -> Answer:
        try:
            head = await self._guarded(self.collector.sample(draft, max_tokens=ask.max_tokens))
        except BaseException:
            if self._answers.get(key) is asyncio.current_task():
                del self._answers[key]  # so that a retry samples again
            raise
        return self._conversations.add(head, key[0], call).answer

    def _settle(self, task: asyncio.Task[Answer]) -> None:
        self._sampling.discard(task)
        if not task.cancelled():
            task.exception()  # marks it as seen, since the harness may have left

    async def _guarded(self, step: Awaitable[T]) -> T:
        try:
            return await step
        except ContextFull as full:  # from a chat API, which alone knows the lengths
            self.truncation = str(full)
            words = "This model's maximum context length is exceeded: prompt is too long."
            raise Refusal(words, code="context_length_exceeded") from None
        except BudgetSpent as spent:
            raise self._out_of_budget(str(spent)) from None
        except InvalidInput:
            raise
        except RolloutError as fault:
            self.fault = self.fault or fault
            self.over.set()
            raise


def _overridden(wishes: dict[str, Any], options: RunOptions) -> tuple[str, ...]:
    """The wishes that differ from what the run does."""

    def in_force(name: str) -> object:
        return getattr(options, name) if name in Sampling.model_fields else NEUTRAL.get(name, 0)

    return tuple(
        f"{name}={json.encode(value).decode()[:200]}"
        for name, value in wishes.items()
        if value != in_force(name)
    )
