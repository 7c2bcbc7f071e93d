"""Every tool that a run can name."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

from rollout.extensions import Extensions, pick
from rollout.records.options.agent import tool_names
from rollout.records.settings.tools import ToolSettings
from rollout.store.database import Database
from rollout.tools.bash import bash
from rollout.tools.tool import Tool, tool

BUILT_IN: Mapping[str, Tool] = {"bash": bash}


@asynccontextmanager
async def open_catalogue(
    settings: ToolSettings, database: Database, extensions: Extensions
) -> AsyncIterator[dict[str, Tool]]:
    own = {
        name: each if isinstance(each, Tool) else tool(each)
        for name, each in extensions.tools.items()
    }
    yield {**BUILT_IN, **own}


def choose_tools(entries: Sequence[str], catalogue: Mapping[str, Tool]) -> list[Tool]:
    """The tools that a run lists, under the names that the model is to call them by."""
    names = tool_names(entries)
    return [pick("tool", name, catalogue).named(shown) for shown, name in names.items()]
