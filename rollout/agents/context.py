"""Context policies. One runs before each turn, and starts at most one new segment.

A turn of work always follows, so a policy cannot loop. Where a policy cannot do as it would, it
falls back: `stages` on `summarize`, and that on `elide`, which needs nothing from the model.
"""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

from rollout.agents.history import History, Step
from rollout.agents.prompts import prompt
from rollout.records.message import Message
from rollout.tokens.collector import BudgetSpent

QUOTE_LENGTH = 120
MIN_STAGE_SHARE = 0.1  # of the context in use; replacing less would only postpone the next rewrite


async def none(history: History) -> None:
    """Let the context fill, which truncates the episode."""


async def elide(history: History) -> None:
    if history.full:
        history.elide()


async def summarize(history: History) -> None:
    if not history.full:
        return
    if summary := await history.ask(prompt("summarize")):
        history.summary = summary
        history.rewrite(history.steps[-1:])
    else:
        history.elide()


async def restart(history: History) -> None:
    if history.full or history.calls >= history.options.restart_after:
        if history.round >= history.options.max_rounds:
            raise BudgetSpent(f"the budget of {history.round} rounds is spent")
        history.restart()


async def stages(history: History) -> None:
    if not history.full:
        return
    steps, pattern = history.steps, history.options.stage_pattern
    points = [at for at, step in enumerate(steps) if _point(step, pattern)]
    start, end = points[-2:] if len(points) > 1 else (0, 0)
    quotes = _point(steps[start], pattern), _point(steps[end], pattern)
    if _tokens(steps[start + 1 : end]) < MIN_STAGE_SHARE * _tokens(steps):
        await summarize(history)
    elif record := await history.ask(prompt("stage").format(*quotes)):
        note = Message("user", prompt("record").format(record=record))
        noted = replace(steps[start], results=(*steps[start].results, note))
        history.rewrite([*steps[:start], noted, *steps[end:]])
    else:
        history.elide()


def _point(step: Step, pattern: str) -> str:
    """How the step's verification begins, if it has one."""
    text = f"{step.reply.reasoning}\n{step.reply.content}"
    found = re.search(pattern, text)
    return " ".join(text[found.start() :][:QUOTE_LENGTH].split()) if found else ""


def _tokens(steps: list[Step]) -> int:
    return sum(step.tokens for step in steps)


POLICIES: Mapping[str, Callable[[History], Awaitable[None]]] = {
    policy.__name__: policy for policy in (summarize, elide, restart, stages, none)
}
