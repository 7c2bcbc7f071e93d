"""The Agent Trajectory Interchange Format, 1.8.

An episode is one trajectory. An agent's segments follow one another in its steps, each later one
after a system step that names its reason, and other agents nest as subagents.
"""

from functools import cache
from importlib.metadata import version
from itertools import groupby, zip_longest
from typing import Any

from rollout.records.conversation import Conversation, Line
from rollout.records.episode import Episode
from rollout.records.message import as_function
from rollout.records.segment import Segment

Json = dict[str, Any]
_version = cache(version)


def trajectory(episode: Episode, model: str) -> Json:
    paired = zip_longest(episode.conversations, episode.segments)
    main, *others = (
        _agent(episode, model, list(parts)) for _, parts in groupby(paired, lambda p: p[0].agent)
    )
    facts = {field: getattr(episode, field) for field in ("task_id", "status", "reward")}
    return main | {
        "subagent_trajectories": others or None,
        "final_metrics": {"total_completion_tokens": episode.usage.sampled_tokens},
        "extra": facts | {"verdict": episode.audit.verdict},
    }


def _agent(episode: Episode, model: str, parts: list[tuple[Conversation, Segment | None]]) -> Json:
    steps: list[Json] = []
    for conversation, segment in parts:
        if steps:
            steps.append({"source": "system", "message": f"New segment: {conversation.reason}."})
        for line in conversation.lines:
            _add(steps, line, segment)
    first = parts[0][0]
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": episode.episode_id,
        "trajectory_id": f"{episode.episode_id}/{first.agent}",
        "agent": {
            "name": "rollout",
            "version": _version("rollout-service"),
            "model_name": model,
            "tool_definitions": list(map(as_function, first.tools)),
        },
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
    }


def _add(steps: list[Json], line: Line, segment: Segment | None) -> None:
    message = line.message
    if message.role == "tool" and steps and steps[-1]["source"] == "agent":
        known = any(
            message.tool_call_id == c["tool_call_id"] for c in steps[-1]["tool_calls"] or ()
        )
        result = {"source_call_id": message.tool_call_id if known else None}
        observation = steps[-1].setdefault("observation", {"results": []})
        observation["results"].append(result | {"content": message.content})
    elif message.role == "assistant":
        steps.append(_reply(line, segment))
    else:
        source = "system" if message.role == "system" else "user"
        steps.append({"source": source, "message": message.content})


def _reply(line: Line, segment: Segment | None) -> Json:
    message = line.message
    calls = [
        {"tool_call_id": call.id, "function_name": call.name, "arguments": call.arguments}
        for call in message.tool_calls
    ]
    step: Json = {
        "source": "agent",
        "message": message.content,
        "reasoning_content": message.reasoning or None,
        "tool_calls": calls or None,
    }
    if not line.sampled:
        step["is_copied_context"] = True
    elif segment and len(segment.token_ids):
        start, end = line.sampled
        step["metrics"] = {
            "prompt_tokens": start,
            "completion_tokens": end - start,
            "completion_token_ids": segment.token_ids[start:end],
            "logprobs": segment.logprobs[start:end],
        }
    return step
