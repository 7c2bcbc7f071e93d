"""A tool, a grader, a log parser and an agent of your own. rollout.toml registers them.

In this folder: rollout run tasks.jsonl --model MODEL --engine URL
"""

import datetime

from rollout.agents.scene import Scene
from rollout.grading.bench import Bench
from rollout.records.episode import Ending
from rollout.records.message import Message


def days_between(start: datetime.date, end: datetime.date) -> int:
    """Count the days from one date to another."""
    return (end - start).days


def near(bench: Bench, target: float, within: float) -> float:
    """1 for the exact number, falling to 0 at a distance of `within`."""
    return max(0, 1 - abs(float(bench.work.answer) - target) / within)


def checklist(log: str) -> dict[str, str]:
    """Reads lines such as `[x] builds` and `[ ] runs`."""
    marks = {"[x] ": "PASSED", "[ ] ": "FAILED"}
    return {line[4:]: marks[line[:4]] for line in log.splitlines() if line[:4] in marks}


async def second_thoughts(scene: Scene) -> Ending:
    """Works until it has an answer, is asked to check it, and works until it has one again."""
    collector, checked = scene.collector, False
    draft = collector.open(scene.task.messages, scene.toolbox.schemas)
    for _ in range(scene.options.max_turns):
        head = await collector.sample(draft)
        if head.reply.tool_calls:
            draft = head.follow(await scene.run_calls(head))
        elif checked:
            return Ending("completed", head.reply.content)
        else:
            draft, checked = head.follow([Message("user", "Check that, and answer again.")]), True
    return Ending("truncated", cause="it ran out of turns")
