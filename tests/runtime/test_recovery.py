import json
import signal
from contextlib import ExitStack
from itertools import count

import pytest

from rollout import Client
from tests.support.engine import bash, in_order, tool_call
from tests.support.processes import Process, containers, free_port, remove_containers
from tests.support.service import assert_exact, eventually, sql
from tests.support.stall import Stall

PATIENCE = 120
COUNTED = {
    "prompt": "Count.",
    "files": {"old.txt": ""},
    "grader": {"kind": "script", "command": 'test "$(cat ran)" = abc && test ! -e old.txt'},
}
COUNT = in_order(
    bash("rm old.txt; printf a >>ran"), bash("printf b >>ran"), bash("printf c >>ran"), "Done."
)
DOCKER = ("--sandbox", "docker", "--image", "local/busybox:1")


@pytest.fixture
def start(model, engine, database_url, tmp_path):
    """Starts a `rollout` command on the test's engine and database."""
    variables = {
        "ROLLOUT_DATABASE_URL": database_url,
        "ROLLOUT_HOME": str(tmp_path / "home"),
        "ROLLOUT_MODEL": str(model),
        "ROLLOUT_ENGINE": engine.url,
    }
    numbers = count()
    with ExitStack() as stack:

        def launch(*arguments):
            if "docker" in arguments:
                stack.callback(remove_containers, database_url)
            log = tmp_path / f"{next(numbers)}.log"
            return stack.enter_context(Process(log, arguments, variables))

        yield launch


@pytest.fixture
def serve(start):
    """Starts a server, always on one address, and returns it with a client."""
    address = f"127.0.0.1:{free_port()}"
    with Client(address) as client:

        def launch(*flags):
            server = start("serve", "--grpc", address, "--http", "127.0.0.1:0", *flags)
            eventually(lambda: "Serving" in server.log.read_text(), PATIENCE)
            return server, client

        yield launch


def attempts(database_url):
    return [row["fault"] for row in sql(database_url, "SELECT fault FROM attempts ORDER BY id")]


def test_r7_a_killed_server_starts_bubblewrap_episodes_anew_a_bounded_number_of_times(
    serve, engine, database_url
):
    engine.script = stall = Stall(COUNT)
    server, client = serve("--worker-lease", 600)  # the next one here need not wait for that
    retried = client.submit([COUNTED], samples=2)
    spent = client.submit([COUNTED], max_attempts=1)
    stall.wait_for(3)
    server.end()
    serve()
    stall.released.set()
    assert (retried.wait().completed, spent.wait().failed) == (2, 1)
    assert [episode.reward for episode in retried.episodes()] == [1, 1]
    assert "worker was lost" in next(spent.episodes()).cause


def test_sigterm_lets_short_episodes_end_and_costs_the_rest_no_attempt(
    serve, deploy, engine, database_url
):
    engine.script = stall = Stall(in_order(bash("sleep 1"), "Done."), lambda a: "Long" in a.text)
    server, client = serve("--drain-seconds", 6, "--concurrency", 2)
    tasks = [{"id": name, "prompt": name} for name in ("Long", "Short", "Unclaimed")]
    name = client.submit(tasks, max_attempts=1).name
    stall.wait_for(1)
    assert server.end(signal.SIGTERM) == 0
    statuses = sql(database_url, "SELECT status FROM episodes ORDER BY id")
    assert [row["status"] for row in statuses] == ["queued", "completed", "queued"]
    stall.released.set()
    assert deploy().client.run(name).wait().completed == 3


def test_a_crash_while_grading_costs_only_the_grading(serve, deploy, engine, database_url):
    engine.script = in_order(bash("touch done"), "Done.")
    server, client = serve()
    slow = {"prompt": "Go.", "grader": {"kind": "script", "command": "sleep 2; test -e done"}}
    name = client.submit([slow], max_attempts=1).name
    eventually(lambda: sql(database_url, "SELECT 1 FROM episodes WHERE checkpoint IS NOT NULL"))
    server.end()
    run = deploy().client.run(name)
    assert run.wait().mean_reward == 1
    assert_exact(list(run.episodes()), engine)


@pytest.mark.docker
def test_r7_a_killed_run_resumes_its_docker_episodes_in_the_middle(
    start, engine, database_url, tmp_path
):
    slow = bash("printf b >>ran; sleep 4; echo slept")
    replies = (bash("rm old.txt; printf a >>ran"), slow, bash("printf c >>ran"), "Done.")
    engine.script = in_order(*replies)
    (tmp_path / "tasks.jsonl").write_text(json.dumps(COUNTED))
    run = start("run", "tasks.jsonl", "--name", "x", "--samples", 2, "--out", "out.jsonl", *DOCKER)
    eventually(lambda: len(engine.log) == 4, PATIENCE)
    eventually(lambda: len(sql(database_url, "SELECT FROM log WHERE turn = 1")) >= 2)
    run.end()
    assert len(containers(database_url)) >= 2
    run.start()
    assert run.popen.wait(PATIENCE) == 0, run.log.read_text()
    episodes = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [(e["reward"], e["tool_calls"][1]["output"]) for e in episodes] == [(1, "slept\n")] * 2
    assert (len(engine.log), attempts(database_url)) == (8, [None, None])
    assert containers(database_url) == []


@pytest.mark.docker
def test_a_frozen_worker_wakes_to_find_that_it_can_neither_write_nor_remove_the_sandbox(
    serve, deploy, engine, database_url
):
    engine.script = first = Stall(COUNT)
    frozen, client = serve("--worker-lease", 3, *DOCKER)
    name = client.submit([COUNTED]).name
    first.wait_for(1)
    frozen.send(signal.SIGSTOP)
    engine.script = second = Stall(COUNT, lambda asked: asked.turn == 3)
    run = deploy(sandbox="docker").client.run(name)
    second.wait_for(1)
    first.script = in_order(bash("printf ZOMBIE >>ran"))
    first.released.set()
    frozen.send(signal.SIGCONT)
    eventually(lambda: len(sql(database_url, "SELECT FROM workers")) == 2)
    assert frozen.end(signal.SIGTERM) == 0
    second.released.set()
    assert run.wait().mean_reward == 1
    assert attempts(database_url) == [None]


@pytest.mark.docker
def test_a_drained_worker_hands_over_in_the_middle_of_its_subagents(
    start, deploy, cli, engine, database_url
):
    def script(asked):
        if "Lead." not in asked.text:
            return in_order(bash("printf a >>ran"), bash("printf a >>ran"), "Counted.")(asked)
        task = {"task": "Count.", "context": "", "expected_output": ""}
        spawn = tool_call("spawn_subagent", tasks=[task, task])
        return in_order(spawn, bash("cat ran"), "Done.")(asked)

    engine.script = stall = Stall(script, lambda a: "Lead." not in a.text and a.turn == 1)
    client = deploy(work=False, sandbox="docker").client
    worker = start("work", "--drain-seconds", 0, "--sandbox", "docker")
    task = {"prompt": "Lead.", "image": "local/busybox:1"}
    run = client.submit([task], tools=["bash", "spawn_subagent"], max_attempts=1)
    stall.wait_for(2)
    assert "Drained 1" in cli("drain").stdout
    assert worker.popen.wait(PATIENCE) == 0
    stall.released.set()
    deploy(sandbox="docker")
    assert run.wait().completed == 1
    (episode,) = run.episodes()
    assert episode.tool_calls[-1].output == "aaaa"
    assert_exact([episode], engine)
