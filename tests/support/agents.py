"""Scripts for agents that compact and delegate."""

import re

from rollout.agents.prompts import prompt
from tests.support.engine import tool_call

TASK = {"prompt": "Go."}


def spawn(*tasks):
    listed = [{"task": task, "context": "None.", "expected_output": "A word."} for task in tasks]
    return tool_call("spawn_subagent", tasks=listed)


def assignment(asked):
    """The task of the subagent that asks, or None for the main agent."""
    found = re.search(r"<\|im_start\|>user\n(.*)\n\nContext: ", asked.text)
    return found and found[1]


def wants_note(asked):
    """Whether the request is for a summary or a stage's record."""
    return prompt("summarize")[:27] in asked.text.rpartition("<|im_start|>user")[2]


def working(replies, note="So far, so good.", subagent="Found."):
    """A script that gives the main agent these replies, whatever became of its history."""
    replies = iter(replies)

    def script(asked):
        if wants_note(asked):
            return note
        return subagent if assignment(asked) else next(replies, "Done.")

    return script


def text_of(segment, engine):
    return engine.tokenizer.decode(segment.token_ids.tolist(), skip_special_tokens=False)


def outputs(deployment, *calls, task=TASK, **options):
    """What one reply with these calls is shown."""
    (episode,) = deployment.play(task, "\n".join(calls), "Done.", **options)
    assert episode.status == "completed", episode.cause
    return [call.output for call in sorted(episode.tool_calls, key=lambda call: call.index)]
