from pathlib import Path

import pytest

from rollout.extensions import load_extensions
from rollout.records.errors import InvalidInput
from rollout.records.settings import Settings
from tests.support.agents import TASK, outputs
from tests.support.engine import bash, tool_call

OWN = Path(__file__).with_name("own.py")
TOOLS = ["divide", "offline", "note", "meet", "peek"]


@pytest.fixture
def deployment(deploy):
    extra = [f"{OWN}:{name}" for name in TOOLS]
    return deploy(extra_tools=extra, extra_graders=[f"{OWN}:counted"], tools=["bash", *TOOLS])


def test_code_comes_from_entry_points_modules_and_files(tmp_path, monkeypatch):
    (tmp_path / "plugin-1.dist-info").mkdir()
    (tmp_path / "plugin-1.dist-info" / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (tmp_path / "plugin-1.dist-info" / "entry_points.txt").write_text(
        "[rollout.parsers]\nas_json = json:loads\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    found = load_extensions(Settings(extra_tools=f"tidy=textwrap:dedent,{OWN}:divide"))
    assert found.parsers["as_json"]("{}") == {}
    assert found.tools["tidy"]("  a") == "a"
    assert found.tools["divide"](1) == {"quotient": 0.5}


@pytest.mark.parametrize("target", ["no_such_module:f", "json:nothing", "json", "gone.py:f"])
def test_what_cannot_be_loaded_is_named(target):
    with pytest.raises(InvalidInput, match=f"cannot load {target}: "):
        load_extensions(Settings(extra_agents=[target]))


def test_a_request_can_only_name_what_the_server_loaded(deployment):
    for task, options in [
        (TASK, {"tools": ["textwrap:dedent"]}),
        (TASK, {"subagent_tools": ["textwrap:dedent"]}),
        (TASK, {"agent": "textwrap:dedent"}),
        (TASK | {"agent": "textwrap:dedent"}, {}),
        (TASK | {"grader": {"kind": "custom", "name": "textwrap:dedent"}}, {}),
    ]:
        with pytest.raises(InvalidInput, match=r"there is no \w+ 'textwrap:dedent'; choose from"):
            deployment.client.submit([task], **options)
    with pytest.raises(InvalidInput, match="extra_tools"):
        deployment.client.submit([TASK], extra_tools=["textwrap:dedent"])


def test_a_tools_types_are_checked_and_a_bad_argument_is_shown(deployment):
    shown = outputs(
        deployment,
        tool_call("divide", a="3"),
        tool_call("divide", a="three"),
        tool_call("divide", a=1, b=0),
        tool_call("note", word="late", seconds=60),
        tool_call("note", word="long" * 100),
        command_timeout=1,
        max_output=100,
    )
    hints = ['{"quotient":1.5}', "valid number", "ZeroDivision", "timed out", "300 bytes omitted"]
    assert all(hint in output for hint, output in zip(hints, shown, strict=True)), shown
    assert '"description": "Divide two numbers."' in deployment.engine.log[0].text


def test_a_tool_whose_service_is_away_is_a_fault(deployment):
    (episode,) = deployment.play(TASK, tool_call("offline"), "Done.", max_attempts=2)
    assert (episode.status, len(deployment.engine.log)) == ("failed", 2)
    assert "the weather service is away" in episode.cause


def test_calls_run_in_order_and_concurrent_ones_overlap_but_are_shown_in_order(deployment):
    shown = outputs(
        deployment,
        tool_call("note", word="one", seconds=0.1),
        tool_call("note", word="two"),
        tool_call("meet", word="three", seconds=0.1),
        tool_call("meet", word="four"),
        bash("printf five > file"),
        tool_call("peek", path="file"),
        task=TASK | {"id": "t"},
    )
    assert shown == ["one", "one two", "three", "four", "", "t main 0 five"]
    results = deployment.engine.log[-1].text.partition("<tool_response>")[2]
    assert results.index("three") < results.index("four")


def test_a_grader_examines_the_work_and_a_senseless_result_scores_zero(deployment):
    task = TASK | {"grader": {"kind": "custom", "name": "counted", "config": {"scale": 0.1}}}
    for count, ended in {"5": ("completed", 0.5), "many": ("completed", 0)}.items():
        (episode,) = deployment.play(task, bash(f"echo {count} > count"), "Done.")
        assert (episode.status, episode.reward) == ended
    with pytest.raises(InvalidInput, match="'config' does not fit the grader 'counted'"):
        deployment.client.submit([task | {"grader": task["grader"] | {"config": {"size": 1}}}])
