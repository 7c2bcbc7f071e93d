import json
import os
import shutil
import sys
from pathlib import Path

from tests.support.agents import assignment, spawn
from tests.support.engine import bash, tool_call

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, cli, model, engine, folder):
    shutil.copytree(EXAMPLES / name, folder, dirs_exist_ok=True)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    flags = "--model", model, "--engine", engine.url, "--out", "out.jsonl"
    result = cli("run", "tasks.jsonl", *flags, PATH=path)
    assert result.returncode == 0, result.stderr
    episodes = map(json.loads, (folder / "out.jsonl").read_text().splitlines())
    return {episode["task_id"]: episode for episode in episodes}


def test_own_tool_grader_parser_agent_and_mcp_server(cli, model, engine, tmp_path):
    replies = {
        "How many days": [tool_call("days_between", start="2024-02-01", end="2024-03-01"), "28"],
        "100 miles": [tool_call("units_kilometres", miles=100), "16", "160.9344"],
        "README": [bash("touch README"), "Done."],
    }
    engine.script = lambda asked: next(
        replies[key][asked.turn] for key in replies if key in asked.text
    )
    episodes = run_example("extending", cli, model, engine, tmp_path)
    assert {id: each["reward"] for id, each in episodes.items()} == {
        "days": 0.75,
        "miles": 1,
        "readme": 1,
    }
    assert episodes["days"]["tool_calls"][0]["output"] == "29"
    assert episodes["miles"]["tool_calls"][0]["output"] == "160.9344"


def test_research_with_subagents(cli, model, engine, tmp_path):
    def script(asked):
        if not (task := assignment(asked)):
            return "Answer: 33" if asked.turn else spawn("lighthouse", "opened")
        return "Found." if asked.turn else tool_call("search", query=task)

    engine.script = script
    episode = run_example("research", cli, model, engine, tmp_path)["lens"]
    assert episode["reward"] == 1
    assert [each["agent"] for each in episode["segments"]] == ["main", "main/0.0.0", "main/0.0.1"]
    shown = "".join(call["output"] for call in episode["tool_calls"])
    assert "first lit in 1871" in shown
    assert "opened in 1838" in shown
    assert all("Verification protocol: enabled" in asked.text for asked in engine.log)
