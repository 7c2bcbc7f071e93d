"""The harnesses that every service knows, by name."""

from rollout.agents.scene import Agent
from rollout.gateway.command import CommandHarness
from rollout.gateway.mini_swe_agent import mini_swe_agent

HARNESSES: dict[str, Agent] = {"harness": CommandHarness(), "mini-swe-agent": mini_swe_agent}
