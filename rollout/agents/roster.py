"""The agents and tools of a service, and the choice among them that a run or task makes."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from rollout.agents.loop import opening, play
from rollout.agents.scene import Agent
from rollout.agents.subagents import Team, spawn_subagent
from rollout.extensions import Extensions, pick
from rollout.records.episode import Ending
from rollout.records.errors import InvalidInput
from rollout.records.options import RunOptions
from rollout.records.settings.tools import ToolSettings
from rollout.records.task import Task
from rollout.store.database import Database
from rollout.store.queue import Lease
from rollout.tokens.collector import BudgetSpent, Collector
from rollout.tokens.policy import Policy
from rollout.tokens.verification_mode import VARIABLE, require_system
from rollout.tools.catalogue import choose_tools, open_catalogue
from rollout.tools.tool import Tool
from sandboxes.sandbox import Sandbox


@dataclass(frozen=True, slots=True)
class Roster:
    agents: Mapping[str, Agent]
    tools: Mapping[str, Tool]

    def check(self, policy: Policy, options: RunOptions, task: Task | None = None) -> None:
        """Refuse a run, or one of its tasks, that could not be played."""
        options = options.for_task(task) if task else options
        agent = self._agent(options)
        for names in (options.tools, options.subagent_tools or []):
            tools = choose_tools(names, self.tools)
            for tool in tools:
                if tool.lacks and options.tool_replay != "replay":
                    raise InvalidInput(f"'{tool.schema.name}' needs a server with {tool.lacks}")
            schemas = [tool.schema for tool in tools]
            policy.renderer(schemas, options.tool_format, options.chat_template_kwargs)
        if task and agent is play and options.chat_template_kwargs.get(VARIABLE):
            require_system(opening(task, options))

    def resumable(self, options: RunOptions) -> bool:
        """Whether the chosen agent, run again over its log, arrives where it was."""
        agent = self._agent(options)
        return agent is play or getattr(agent, "resumable", False)

    async def play(self, lease: Lease, sandbox: Sandbox, collector: Collector) -> Ending:
        scene = Team(lease, sandbox, collector, self.tools).scene()
        try:
            return await self._agent(scene.options)(scene)
        except BudgetSpent as spent:
            return Ending("truncated", cause=str(spent))

    def _agent(self, options: RunOptions) -> Agent:
        return pick("agent", options.agent_name, self.agents)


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
            {tool.schema.name: tool for tool in (spawn_subagent, *tools)} | catalogue,
        )
