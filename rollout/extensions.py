"""Users' own tools, graders, log parsers and agents.

Code is imported only because the operator installed it or named it in the settings. A request
holds a name, which is looked up in what was loaded at start-up.
"""

import pkgutil
import runpy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import Any, TypeVar

from rollout.records.errors import InvalidInput
from rollout.records.settings.extensions import ExtensionSettings

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Extensions:
    """Functions by name. One that has the name of a built-in takes its place."""

    tools: Mapping[str, Any] = field(default_factory=dict)
    graders: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    parsers: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    agents: Mapping[str, Callable[..., Any]] = field(default_factory=dict)


def load_extensions(settings: ExtensionSettings) -> Extensions:
    installed, run_file = entry_points(), cache(runpy.run_path)

    def load(target: str) -> Any:
        source, _, name = target.rpartition(":")
        try:
            found = (
                run_file(source)[name] if source.endswith(".py") else pkgutil.resolve_name(target)
            )
        except Exception as error:  # importing runs the user's code, which can fail in any way
            raise InvalidInput(f"cannot load {target}: {type(error).__name__}: {error}") from error
        if not callable(found):
            raise InvalidInput(f"cannot load {target}: it is not a function")
        return found

    def load_all(kind: str, listed: list[str]) -> dict[str, Any]:
        points = installed.select(group=f"rollout.{kind}")
        targets = {point.name: f"{point.module}:{point.attr}" for point in points}
        for entry in listed:
            name, _, target = entry.rpartition("=")
            targets[name or target.rpartition(":")[2]] = target
        return {name: load(target) for name, target in targets.items()}

    return Extensions(
        tools=load_all("tools", settings.extra_tools),
        graders=load_all("graders", settings.extra_graders),
        parsers=load_all("parsers", settings.extra_parsers),
        agents=load_all("agents", settings.extra_agents),
    )


def pick(kind: str, name: str, known: Mapping[str, T]) -> T:
    """Look up a name that a request gave. `kind`, such as "tool", is for the error."""
    if name not in known:
        choices = f"choose from {', '.join(known)}" if known else "the server has none"
        raise InvalidInput(f"there is no {kind} '{name}'; {choices}")
    return known[name]
