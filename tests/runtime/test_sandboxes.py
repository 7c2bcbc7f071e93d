import asyncio
import signal
import threading

import pytest

from rollout.runtime.sandboxes import _share
from sandboxes.spec import Spec
from tests.support.boxes import BUSYBOX, shell
from tests.support.engine import bash, in_order
from tests.support.service import eventually, sql


def containers(database_url):
    found = sql(database_url, "SELECT id FROM deployment")
    label = f"label=sandboxes.deployment={found[0]['id']}"
    return shell("docker", "ps", "-aq", "--filter", label).split()


def test_the_next_episodes_set_up_runs_while_the_one_before_it_plays(deploy):
    deployment, released = deploy(concurrency=1), threading.Event()

    async def hold(asked):
        await asyncio.to_thread(released.wait, 60)
        return "Done."

    deployment.engine.script = hold
    run = deployment.client.submit([{"prompt": "First."}, {"prompt": "Next.", "setup": "sleep 1"}])
    eventually(lambda: deployment.service.backend.services.sandboxes.ready)
    released.set()
    run.wait()
    assert [episode.usage.sandbox_seconds < 1 for episode in run.episodes()][1]


def test_a_worker_warms_only_what_it_can_expect_to_claim():
    common, rare = Spec(setup="common"), Spec(setup="rare")
    queue = [rare, *[common] * 8]
    assert [order.spec for order in _share(queue, 4)] == [common] * 2
    assert [order.spec for order in _share(queue, 1)] == queue


@pytest.mark.docker
def test_c11_a_sandbox_removed_between_calls_costs_an_attempt_and_is_never_shown(deployment):
    removed = []

    async def script(asked):
        turns = asked.text.count("<tool_response>\n")
        if turns == 1 and not removed:
            removed.extend(await asyncio.to_thread(containers, deployment.database_url))
            shell("docker", "rm", "-f", *removed)
        return bash("echo step") if turns < 2 else "Done."

    deployment.engine.script = script
    (episode,) = deployment.play({"prompt": "Go.", "image": BUSYBOX})
    assert [call.output for call in episode.tool_calls] == ["step\n"] * 2
    assert len(deployment.sql("SELECT id FROM attempts")) == 2


@pytest.mark.docker
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_container_is_left_by_ctrl_c_or_by_a_resumed_run(
    cli, engine, model, database_url, tmp_path, ending
):
    (tmp_path / "tasks.jsonl").write_text(f'{{"prompt": "Go.", "image": "{BUSYBOX}"}}\n')
    command = ["run", "tasks.jsonl", "--model", model, "--engine", engine.url, "--name", "left"]
    command += ["--samples", 3, "--concurrency", 1]
    engine.script = in_order(bash("sleep 600"), "Done.")
    with cli(*command, "--command-timeout", 5, wait=False) as process:
        eventually(lambda: engine.log and len(containers(database_url)) == 3, 90)
        process.send_signal(ending)
        process.communicate()
    if ending == signal.SIGKILL:
        engine.script = in_order("Done.", "Done.")
        assert cli(*command, "--command-timeout", 5).returncode == 0
    assert containers(database_url) == []
