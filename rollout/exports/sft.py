"""Chat messages for supervised fine-tuning: one sample for each segment of each agent."""

from collections.abc import Iterator
from typing import Any

from rollout.records.episode import Episode
from rollout.records.message import Message, as_function


def samples(episode: Episode) -> Iterator[dict[str, Any]]:
    for conversation in episode.conversations:
        messages = [line.message for line in conversation.lines]
        while messages[-1].role != "assistant":
            messages.pop()
        yield {
            "messages": list(map(_message, messages)),
            "tools": list(map(as_function, conversation.tools)),
            "episode_id": episode.episode_id,
            "task_id": episode.task_id,
            "agent": conversation.agent,
            "reason": conversation.reason,
            "reward": episode.reward,
        }


def _message(message: Message) -> dict[str, Any]:
    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
        for c in message.tool_calls
    ]
    optional = {
        "reasoning_content": message.reasoning,
        "tool_calls": calls,
        "tool_call_id": message.tool_call_id,
    }
    given = {key: value for key, value in optional.items() if value}
    return {"role": message.role, "content": message.content, **given}
