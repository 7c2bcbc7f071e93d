import asyncio
import json
from collections import Counter
from functools import partial

import pytest

from rollout.agents.subagents import Report
from rollout.records.episode import Ending
from tests.support.agents import TASK, assignment, spawn, text_of
from tests.support.engine import bash, in_order, tool_call
from tests.support.service import assert_exact, eventually

TOOLS = ["bash", "spawn_subagent"]


def delegating(tasks, subagent):
    def script(asked):
        if assignment(asked):
            return subagent(asked)
        return "Done." if asked.turn else spawn(*tasks)

    return script


def reports(episode):
    (call,) = [call for call in episode.tool_calls if call.agent == "main"]
    return json.loads(call.output)


def test_subagents_work_at_once_apart_and_report_in_the_order_asked(deployment):
    everyone = asyncio.Barrier(3)

    async def subagent(asked):
        task = assignment(asked)
        if asked.turn == 0:
            await everyone.wait()
            return bash("cat shared.txt")
        await asyncio.sleep(0.2 if task == "first" else 0)
        return json.dumps({"answer": task.upper(), "evidence": ["I looked."]})

    deployment.engine.script = delegating(["first", "second", "third"], subagent)
    task = {"prompt": "A private prompt.", "files": {"shared.txt": "shared words"}}
    (episode,) = deployment.play(task, tools=TOOLS)
    assert [report["answer"] for report in reports(episode)] == ["FIRST", "SECOND", "THIRD"]
    assert reports(episode)[0] == {
        "answer": "FIRST",
        "status": "success",
        "evidence": ["I looked."],
        "unresolved_issues": [],
    }
    main, *others = episode.segments
    assert [each.agent for each in others] == ["main/0.0.0", "main/0.0.1", "main/0.0.2"]
    assert [each.parent for each in episode.segments] == [None, *[("main", 0)] * 3]
    text = text_of(others[1], deployment.engine)
    assert "shared words" in text
    assert not any(word in text for word in ("private prompt", "first", "spawn_subagent"))
    assert main.agent == "main"
    assert_exact([episode], deployment.engine)


def test_a_subagent_has_its_own_folder_and_python_which_ends_with_it(deployment):
    python = partial(tool_call, "python")
    own = bash("cd /") + python(code="import os; open('/tmp/pid', 'w').write(str(os.getpid())); x")
    check = bash('pwd; grep -s "^State:.[RS]" /proc/$(cat /tmp/pid)/status') + python(code="x")
    main = in_order(python(code="x = 1"), spawn("a"), check, "Done.")
    deployment.engine.script = lambda asked: (
        in_order(own, "Found.") if assignment(asked) else main
    )(asked)
    (episode,) = deployment.play(TASK, tools=[*TOOLS, "python"])
    *_, theirs, shell, ours = (call.output for call in episode.tool_calls)
    assert "NameError" in theirs
    assert (shell.splitlines()[0], "State" in shell, ours) == ("/workspace", False, "1\n")


def test_it_is_off_unless_listed(deployment):
    (episode,) = deployment.play(TASK, spawn("a"), "Done.")
    assert "unknown tool 'spawn_subagent'" in episode.tool_calls[0].output


def test_too_many_tasks_or_none_or_half_of_one_start_nothing(deployment):
    replies = spawn(*"abcdef"), spawn(), tool_call("spawn_subagent", tasks=[{"task": "a"}]), "Done."
    (episode,) = deployment.play(TASK, *replies, tools=TOOLS)
    hints = ["at most 5 tasks", "at least 1", "'tasks.0.context'"]
    assert all(hint in call.output for hint, call in zip(hints, episode.tool_calls, strict=True))
    assert len(episode.segments) == 1


def test_a_subagent_has_its_own_prompt_tools_and_budget(deployment):
    deployment.engine.script = delegating(["a"], lambda _: tool_call("say", text="again"))
    own = {"subagent_prompt": "Be brief.", "subagent_tools": ["say"], "subagent_turns": 3}
    (episode,) = deployment.play(TASK, tools=TOOLS, **own)
    (report,) = reports(episode)
    assert (report["answer"], report["status"]) == ("UNKNOWN", "unknown")
    assert "3 turns" in report["unresolved_issues"][0]
    text = text_of(episode.segments[1], deployment.engine)
    assert "Be brief." in text
    assert '"bash"' not in text
    assert [call.output for call in episode.tool_calls[1:]] == ["again"] * 3
    assert episode.status == "completed"


def test_nesting_is_bounded_and_waiting_parents_do_not_starve_their_children(deployment):
    busy, most = Counter(), Counter()

    async def subagent(asked):
        task = assignment(asked)
        busy[len(task)] += 1
        most[len(task)] = max(most[len(task)], busy[len(task)])
        await asyncio.sleep(0.02)
        busy[len(task)] -= 1
        return "Found." if asked.turn else spawn(task + "x", task + "y")

    deployment.engine.script = delegating("abc", subagent)
    (episode,) = deployment.play(TASK, tools=TOOLS, subagent_depth=2, subagent_concurrency=1)
    assert Counter(each.agent.count("/") for each in episode.segments) == {0: 1, 1: 3, 2: 6}
    assert most == {1: 1, 2: 1}
    deepest = [call.output for call in episode.tool_calls if call.agent.count("/") == 2]
    assert all("unknown tool" in output for output in deepest)
    assert_exact([episode], deployment.engine)


def test_r6_a_fault_of_one_subagent_is_the_episodes_and_not_an_answer(deployment):
    engine, waiting = deployment.engine, asyncio.Event()

    async def subagent(asked):
        if assignment(asked) == "slow":
            waiting.set()
            await asyncio.sleep(600)
        await waiting.wait()
        engine.faults.extend([500] * 4)
        return bash("true")

    engine.script = delegating(["slow", "unlucky"], subagent)
    (episode,) = deployment.play(TASK, tools=TOOLS, max_attempts=1)
    assert (episode.status, episode.reward) == ("failed", None)
    assert "scripted failure 500" in episode.cause
    assert "ExceptionGroup" not in episode.cause
    assert not any('"answer":"UNKNOWN"' in asked.text for asked in engine.log)
    assert eventually(lambda: engine.aborted)


def test_cancellation_reaches_subagents(deployment):
    waiting = []

    async def never(asked):
        waiting.append(asked.request_id)
        await asyncio.sleep(600)

    deployment.engine.script = delegating("ab", never)
    run = deployment.client.submit([TASK], tools=TOOLS)
    eventually(lambda: len(waiting) == 2)
    run.cancel()
    assert eventually(lambda: sorted(deployment.engine.aborted) == sorted(waiting))


@pytest.mark.parametrize(
    ("reply", "answer", "status"),
    [
        ("Paris.", "Paris.", "success"),
        ('```json\n{"answer": 42}\n```', 42, "success"),
        ('{"city": "Paris"}', '{"city": "Paris"}', "success"),
        ('{"answer": "?", "status": "insufficient_evidence"}', "UNKNOWN", "insufficient_evidence"),
        ("UNKNOWN", "UNKNOWN", "unknown"),
        ("", "UNKNOWN", "unknown"),
    ],
)
def test_any_final_reply_makes_a_report(reply, answer, status):
    report = Report.of(Ending("completed", reply))
    assert (report.answer, report.status) == (answer, status)
