"""The built-in agent: sample, run the tool calls, and repeat until a reply has none."""

from pathlib import Path

from rollout.agents.scene import Scene
from rollout.records.episode import Ending
from rollout.records.message import Message
from rollout.records.options import RunOptions
from rollout.records.task import Task
from rollout.tokens.collector import BudgetSpent

SYSTEM_PROMPT = (Path(__file__).with_name("prompts") / "system.txt").read_text().strip()


async def play(scene: Scene) -> Ending:
    task, options, collector, toolbox = scene.task, scene.options, scene.collector, scene.toolbox
    draft = collector.open(_opening(task, options), toolbox.schemas)
    for _ in range(options.max_turns):
        try:
            head = await collector.sample(draft)
        except BudgetSpent as spent:
            return Ending("truncated", cause=str(spent))
        calls = range(len(head.reply.tool_calls))
        if not calls and head.turn.exchange.finish == "length":
            return Ending("truncated", head.reply.content, "the last reply ran out of tokens")
        if not calls:
            return Ending("completed", head.reply.content)
        results = [await collector.observe(head.turn, index, toolbox.run) for index in calls]
        if toolbox.wrecked:
            return Ending("truncated", cause="the agent wrecked its sandbox")
        draft = head.follow(results)
    return Ending("truncated", cause=f"the budget of {options.max_turns} turns is spent")


def _opening(task: Task, options: RunOptions) -> list[Message]:
    messages, system = task.messages, options.system_prompt
    if system is None and options.tools:
        system = SYSTEM_PROMPT
    if system and messages[0].role != "system":
        messages.insert(0, Message("system", system))
    return messages
