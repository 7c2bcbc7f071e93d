"""The agents and tools of a service, and the choice among them that a run or task makes."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from rollout.agents.loop import play
from rollout.agents.scene import Agent, Scene
from rollout.extensions import Extensions, pick
from rollout.records.episode import Ending
from rollout.records.options import RunOptions
from rollout.records.settings.tools import ToolSettings
from rollout.records.task import Task
from rollout.store.database import Database
from rollout.store.queue import Lease
from rollout.tokens.collector import BudgetSpent, Collector
from rollout.tokens.policy import Policy
from rollout.tools.catalogue import choose_tools, open_catalogue
from rollout.tools.tool import Call, Tool
from rollout.tools.toolbox import Toolbox
from sandboxes.sandbox import Sandbox


@dataclass(frozen=True, slots=True)
class Roster:
    agents: Mapping[str, Agent]
    tools: Mapping[str, Tool]

    def check(self, policy: Policy, options: RunOptions, task: Task | None = None) -> None:
        """Refuse a run, or one of its tasks, that could not be played."""
        options = options.for_task(task) if task else options
        pick("agent", options.agent_name, self.agents)
        schemas = [tool.schema for tool in choose_tools(options.tools, self.tools)]
        policy.renderer(schemas, options.tool_format, options.chat_template_kwargs)

    async def play(self, lease: Lease, sandbox: Sandbox, collector: Collector) -> Ending:
        options = collector.options
        toolbox = Toolbox(
            choose_tools(options.tools, self.tools),
            lambda id: Call(id, sandbox, options, lease, collector.journal),
        )
        agent = pick("agent", options.agent_name, self.agents)
        try:
            return await agent(Scene(lease, options, sandbox, collector, toolbox))
        except BudgetSpent as spent:
            return Ending("truncated", cause=str(spent))


@asynccontextmanager
async def open_roster(
    settings: ToolSettings,
    database: Database,
    extensions: Extensions,
    *,
    agents: Mapping[str, Agent] | None = None,
    tools: Sequence[Tool] = (),
) -> AsyncIterator[Roster]:
    """`agents` and `tools` are those that other parts of the service provide."""
    async with open_catalogue(settings, database, extensions) as catalogue:
        yield Roster(
            {"default": play, **(agents or {}), **extensions.agents},
            {tool.schema.name: tool for tool in tools} | catalogue,
        )
