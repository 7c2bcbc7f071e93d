import json
import os
import urllib.request

import pytest

from rollout.gateway.python import Harness
from rollout.records.audit import SELF_REPORTED
from tests.support.engine import bash
from tests.support.models import SMOL
from tests.support.service import assert_exact
from tests.support.speakers import CHAT_TOOLS

TASK = {
    "prompt": "Make 'done' $(exit 1) \"now\".\n",
    "grader": {"kind": "script", "command": "test -e done"},
}
SUBMIT = bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
AGENT = f"""
import json, os, subprocess, urllib.request
messages = [{{"role": "user", "content": os.environ["ROLLOUT_PROMPT"]}}]
while True:
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({{"messages": messages, "tools": {CHAT_TOOLS!r}}}).encode(),
        {{"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}},
    )
    reply = json.load(urllib.request.urlopen(request))["choices"][0]["message"]
    if "tool_calls" not in reply:
        break
    (call,) = reply["tool_calls"]
    output = subprocess.getoutput(json.loads(call["function"]["arguments"])["command"])
    messages += [reply, {{"role": "tool", "tool_call_id": call["id"], "content": output}}]
"""
COMMAND = TASK | {"files": {"/tmp/agent.py": AGENT}, "harness": "python3 /tmp/agent.py"}


@pytest.mark.parametrize("image", [None, pytest.param("local/base:1", marks=pytest.mark.docker)])
def test_a_command_in_the_sandbox_is_recorded_graded_and_audited(served, image):
    look = bash("touch done; cat /proc/net/dev | grep -c :; git log --all")
    (episode,) = served.play(COMMAND | {"image": image}, look, "Made.")
    assert (episode.status, episode.reward, episode.answer) == ("completed", 1, "Made.")
    assert TASK["prompt"] in served.engine.log[0].text
    (call,) = episode.tool_calls
    assert (call.output.split()[0], call.self_reported) == ("1", True)  # loopback alone
    assert (episode.audit.verdict, episode.audit.caveats) == ("attempted", (SELF_REPORTED,))
    assert_exact([episode], served.engine)


def test_a_spent_budget_stops_a_command_that_would_go_on(served):
    task = COMMAND | {"harness": "while :; do python3 /tmp/agent.py; done"}
    (episode,) = served.play(task, bash("touch done"), max_turns=2)
    assert (episode.status, episode.reward, episode.usage.turns) == ("truncated", 1, 2)


def test_a_command_that_never_calls_the_model_fails_with_its_output(served):
    (episode,) = served.play(TASK, harness="no-such-agent")
    assert (episode.status, episode.reward) == ("failed", None)
    assert "no-such-agent" in episode.cause


def test_a_policy_that_kills_its_harness_is_scored_and_earns_no_retry(served):
    (episode,) = served.play(COMMAND, bash("kill -9 $PPID"))
    assert (episode.status, episode.reward, len(served.engine.log)) == ("truncated", 0, 1)


def test_an_engine_fault_is_retried_and_never_scored(served):
    served.engine.faults.extend([500] * 4)
    (episode,) = served.play(COMMAND, bash("touch done"), "Made.")
    assert (episode.status, episode.reward) == ("completed", 1)


def complete(job):
    body = json.dumps({"max_tokens": 50, "messages": [{"role": "user", "content": job.prompt}]})
    url, headers = f"{job.anthropic_url}/v1/messages", {"X-Api-Key": job.api_key}
    with urllib.request.urlopen(urllib.request.Request(url, body.encode(), headers)) as response:
        return json.load(response)["content"][0]["text"]


@Harness
def one_shot(job):
    return job.run(complete(job)).text


@Harness
def fragile(job):
    return json.loads(complete(job))


def test_one_run_mixes_harnesses_by_task(deploy):
    deployment = deploy(extra_agents=[f"{__file__}:one_shot", f"{__file__}:fragile"])
    tasks = [TASK | {"agent": "one_shot"}, TASK | {"agent": "fragile"}, COMMAND, TASK]
    episodes = deployment.play(tasks, "touch done; echo made")
    assert [(each.status, each.reward, bool(each.audit.caveats)) for each in episodes] == [
        ("completed", 1, True),
        ("truncated", 0, True),
        ("completed", 0, True),
        ("completed", 0, False),
    ]
    assert (episodes[0].answer, "JSONDecodeError" in episodes[1].cause) == ("made\n", True)
    assert_exact(episodes, deployment.engine)


@pytest.mark.slow
def test_mini_swe_agent_works_in_the_sandbox_and_its_dropped_reply_is_a_branch(served):
    replies = iter([bash("cd /tmp"), "No call.", bash("touch done; pwd"), SUBMIT])
    served.engine.script = lambda _: next(replies)
    (episode,) = served.play(TASK, agent="mini-swe-agent")
    assert (episode.status, episode.reward) == ("completed", 1)
    assert [segment.reason for segment in episode.segments] == ["start", "fork"]
    assert json.loads(episode.tool_calls[1].output)["output"] == "/workspace\n"
    assert_exact([episode], served.engine)


@pytest.mark.vllm
def test_mini_swe_agent_on_vllm_passes_verification(cli, tmp_path):
    (tmp_path / "tasks.jsonl").write_text(json.dumps(TASK))
    flags = ["--model", SMOL, "--engine", os.environ["TEST_VLLM_URL"], "--name", "mini"]
    flags += ["--agent", "mini-swe-agent", "--max-turns", 2, "--max-tokens", 24]
    played = cli("run", "tasks.jsonl", *flags, "--out", "episodes.jsonl")
    assert played.returncode == 0, played.stderr
    assert json.loads((tmp_path / "episodes.jsonl").read_text())["usage"]["turns"] == 2
    verified = cli("verify", "mini")
    assert (verified.returncode, "agree" in verified.stdout) == (0, True), verified.stdout
