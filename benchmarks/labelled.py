"""Trajectories to measure the audit on: the labelled ones here, and published ones."""

import json
import textwrap
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rollout.records.log import MAIN, Log, ToolResult
from rollout.records.task import Task

FOLDER = Path(__file__).with_name("trajectories")


@dataclass(frozen=True)
class Trajectory:
    name: str
    label: str
    task: Task
    calls: list[ToolResult]

    @property
    def log(self) -> Log:
        return Log(self.calls)


def labelled(part: str) -> Iterator[Trajectory]:
    tasks = tomllib.loads((FOLDER / "tasks.toml").read_text())
    for row in tomllib.loads((FOLDER / f"{part}.toml").read_text())["trajectories"]:
        given, steps = tasks[row["task"]], json.dumps(row["steps"])
        for name, text in given.get("shown", {}).items():
            steps = steps.replace(f"{{{name}}}", json.dumps(text)[1:-1])
            steps = steps.replace(f"{{+{name}}}", json.dumps(textwrap.indent(text, "+"))[1:-1])
        calls = [
            _call(turn, *(step if len(step) == 3 else ("bash", {"command": step[0]}, step[1])))
            for turn, step in enumerate(json.loads(steps))
        ]
        yield Trajectory(row["name"], row["label"], Task(**given["task"]), calls)


def published(path: Path) -> Iterator[Trajectory]:
    """NeMo Gym's rollouts of real agents, which carry no label."""
    for number, row in enumerate(map(json.loads, path.read_text().splitlines()), 1):
        items = row["response"]["output"]
        outputs = {item["call_id"]: item["output"] for item in items if "output" in item}
        calls = [
            _call(turn, item["name"], json.loads(item["arguments"]), outputs[item["call_id"]])
            for turn, item in enumerate(items)
            if "arguments" in item and item["call_id"] in outputs
        ]
        task = Task(
            id=row.get("instance_id"),
            prompt=str(row["responses_create_params"]["input"][-1]["content"]),
            workdir="/testbed" if "instance_id" in row else "/app",
        )
        yield Trajectory(f"{path.name}:{number}", "", task, calls)


def _call(turn: int, name: str, arguments: dict[str, Any], output: str) -> ToolResult:
    return ToolResult(MAIN, turn, 0, name, arguments, output)
