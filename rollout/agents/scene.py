"""The interface of every agent: the built-in loop, a user's own, or a harness."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import groupby

from rollout.agents.together import together
from rollout.records.episode import Ending
from rollout.records.log import MAIN
from rollout.records.message import Message, ToolCall
from rollout.records.options import RunOptions
from rollout.records.task import Task
from rollout.store.queue import Lease
from rollout.tokens.collector import Collector, Head
from rollout.tools.toolbox import Toolbox
from sandboxes.sandbox import Sandbox


@dataclass(frozen=True, slots=True)
class Scene:
    """What an agent is handed."""

    lease: Lease
    options: RunOptions  # the run's, with the task's own choices applied
    sandbox: Sandbox
    collector: Collector
    toolbox: Toolbox
    agent: str = MAIN  # its key in the log

    @property
    def task(self) -> Task:
        return self.lease.task

    async def run_calls(self, head: Head, *, room: int | None = None) -> list[Message]:
        """Answer a reply's tool calls, in order. Together the outputs take about `room` tokens.

        A call starts when those before it have ended, unless all of them are concurrent tools.
        """
        calls, toolbox = head.reply.tool_calls, self.toolbox

        async def run(call: ToolCall, id: str) -> tuple[str, int | None]:
            output, exit_code = await toolbox.run(call, id)
            return self._clip(output, room // len(calls)) if room else output, exit_code

        results: list[Message] = []
        for concurrent, group in groupby(enumerate(calls), lambda c: toolbox.is_concurrent(c[1])):
            work = (self.collector.observe(head.turn, index, run) for index, _ in group)
            results += await together(work) if concurrent else [await each for each in work]
        return results

    def _clip(self, text: str, room: int) -> str:
        if len(text.encode()) <= room:  # a token is at least a byte
            return text
        vocabulary = self.collector.policy.model.vocabulary
        tokens = vocabulary.encode(vocabulary.defuse(text))
        if len(tokens) <= room:
            return text
        keep = max(room // 2, 1)
        gap = f"\n[... {len(tokens) - 2 * keep} tokens omitted ...]\n"
        return vocabulary.decode(tokens[:keep]) + gap + vocabulary.decode(tokens[-keep:])


Agent = Callable[[Scene], Awaitable[Ending]]
"""Plays an episode. A resumed attempt calls it again, and the collector answers from the log."""
