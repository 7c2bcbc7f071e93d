"""The built-in agent: sample, run the tool calls, and repeat until a reply has none."""

from rollout.agents.context import POLICIES
from rollout.agents.history import History
from rollout.agents.prompts import prompt
from rollout.agents.scene import Scene
from rollout.records.episode import Ending
from rollout.records.message import Message
from rollout.records.options import RunOptions
from rollout.records.task import Task
from rollout.tokens.collector import BudgetSpent


async def play(scene: Scene) -> Ending:
    return await converse(scene, opening(scene.task, scene.options), scene.options.max_turns)


async def converse(scene: Scene, messages: list[Message], max_turns: int) -> Ending:
    history, make_room = History(scene, messages), POLICIES[scene.options.context_policy]
    try:
        for _ in range(max_turns):
            await make_room(history)
            head = await history.sample()
            if not head.reply.tool_calls and head.turn.exchange.finish == "length":
                return Ending("truncated", head.reply.content, "the last reply ran out of tokens")
            if not head.reply.tool_calls:
                return Ending("completed", head.reply.content)
            results = await scene.run_calls(head, room=history.room_for_results)
            if scene.toolbox.wrecked:
                return Ending("truncated", cause="the agent wrecked its sandbox")
            history.add(results)
    except BudgetSpent as spent:
        return Ending("truncated", cause=str(spent))
    return Ending("truncated", cause=f"the budget of {max_turns} turns is spent")


def opening(task: Task, options: RunOptions) -> list[Message]:
    messages, system = task.messages, options.system_prompt
    if system is None and options.tools:
        system = prompt("system")
    if system and messages[0].role != "system":
        messages.insert(0, Message("system", system))
    return messages
