"""A harness runs its own tools, so their results are known only from its next request."""

import time
from collections.abc import Iterator

from rollout.gateway.conversations import Conversations, Place
from rollout.gateway.history import Step
from rollout.records.log import Log, ToolResult


def new_reports(place: Place, conversations: Conversations, log: Log) -> Iterator[ToolResult]:
    """The results of the policy's calls that the request holds and the log does not."""
    waiting: list[tuple[str, Step, int]] = []  # calls, under the harness's ids, which may repeat
    if step := place.step:
        replayed = place.messages[step.node.depth - 1].tool_calls
        waiting = [(call.id, step, index) for index, call in enumerate(replayed)]
    for message in place.added:
        if message.role == "assistant":  # in a rewritten history, only our ids say whose it is
            ids = (call.id for call in message.tool_calls if call.id in conversations.calls)
            waiting = [(id, *conversations.calls[id]) for id in ids]
        answered = next((each for each in waiting if each[0] == message.tool_call_id), None)
        if message.role == "tool" and answered:
            waiting.remove(answered)
            result = _result(*answered[1:], message.content)
            if (result.agent, result.turn, result.index) not in log.results:
                yield result


def _result(step: Step, index: int, output: str) -> ToolResult:
    """The time between the reply and now is shared evenly among the reply's calls."""
    turn = step.head.turn
    calls, started = turn.exchange.reply.tool_calls, turn.exchange.started + turn.exchange.seconds
    return ToolResult(
        *(turn.agent, turn.number, index, calls[index].name, calls[index].arguments, output),
        started=started,
        seconds=max(time.time() - started, 0) / len(calls),
        self_reported=True,
    )
