"""Plays a run on Docker while every part of the service is killed, frozen and restarted.

The seed fixes the order of the blows and how long each lasts; where they land is up to the clock.
"""

import os
import random
import re
import secrets
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import psutil
from docker.errors import APIError

from rollout import Client
from rollout.store import codec
from rollout.store.embedded import _Cluster, embedded_postgres
from tests.support.engine import ScriptedEngine, bash
from tests.support.models import tokenizer_of
from tests.support.processes import Process, containers, free_port, remove_containers
from tests.support.service import eventually, sampled_by, sql, trained_in

COMMANDS, SAMPLES, LEASE = 3, 4, 6
MARK = re.compile(r"echo (\w+) >>ran")
GRADER = {"kind": "script", "command": f'test "$(wc -l <ran)" = {COMMANDS}'}
BLOWS = [
    *((part, how) for part in ("worker", "server") for how in ("kill", "freeze", "restart")),
    *(("postgres", how) for how in ("kill", "freeze", "restart")),
    *((part, how) for part in ("engine", "sandbox") for how in ("kill", "freeze")),
]


def script(asked):
    """No two replies are alike, and each command shows every command that its sandbox has run."""
    mark = secrets.token_hex(6)
    return bash(f"echo {mark} >>ran; sleep 0.5; cat ran") if asked.turn < COMMANDS else mark


class Chaos:
    """Postgres, an engine, two servers and two workers."""

    def __init__(self, stack, model, folder, seed):
        self.random, self.blows = random.Random(seed), Counter()
        self.url = stack.enter_context(embedded_postgres(folder))
        self._postgres, self._tokenizer = _Cluster(folder / "postgres"), tokenizer_of(model)
        self.engines = [ScriptedEngine(self._tokenizer, script, port=free_port()).__enter__()]
        stack.callback(lambda: self.engines[-1].__exit__())
        stack.callback(remove_containers, self.url)
        self.addresses = [f"127.0.0.1:{free_port()}" for _ in range(2)]

        def start(name, *arguments):
            variables = {
                "ROLLOUT_DATABASE_URL": self.url,
                "ROLLOUT_HOME": str(folder / name),
                "ROLLOUT_MODEL": str(model),
                "ROLLOUT_ENGINE": self.engines[0].url,
                "ROLLOUT_SANDBOX": "docker",
                "ROLLOUT_LOG_LEVEL": "info",
            }
            return stack.enter_context(Process(folder / f"{name}.log", arguments, variables))

        serve = ("serve", "--no-work", "--http", "127.0.0.1:0", "--grpc")
        work = ("work", "--concurrency", 8, "--worker-lease", LEASE, "--drain-seconds", 0.5)
        self.processes = {
            "server": [start(f"server-{n}", *serve, at) for n, at in enumerate(self.addresses)],
            "worker": [start(f"worker-{n}", *work) for n in range(2)],
        }
        servers = self.processes["server"]
        eventually(lambda: all("Serving" in each.log.read_text() for each in servers), 300)

    def strike(self):
        """Deal the next blow, and undo it. Each kind comes once before any comes again."""
        fewest = min(self.blows[blow] for blow in BLOWS)
        part, how = blow = self.random.choice([b for b in BLOWS if self.blows[b] == fewest])
        which, seconds = self.random.randrange(2), self.random.uniform(0.5, 2 * LEASE)
        if part in self.processes:
            self._strike_process(self.processes[part][which], how, seconds)
        elif not getattr(self, f"_strike_{part}")(how, seconds):
            return
        self.blows[blow] += 1

    def revive(self):
        """As a supervisor would: a process that starts while Postgres is away gives up."""
        for process in (*self.processes["server"], *self.processes["worker"]):
            if process.popen.poll() is not None:
                process.start()

    def _strike_process(self, process, how, seconds):
        if how == "freeze":
            with _frozen([process.popen.pid]):
                time.sleep(seconds)
        else:
            process.end(signal.SIGKILL if how == "kill" else signal.SIGTERM)
            process.start()

    def _strike_postgres(self, how, seconds):
        postgres, data = self._postgres, self._postgres._data
        if how == "freeze":
            master = psutil.Process(int((data / "postmaster.pid").read_text().split()[0]))
            with _frozen([master.pid]), _frozen([child.pid for child in master.children()]):
                time.sleep(seconds)
        else:
            mode = "immediate" if how == "kill" else "fast"
            postgres._run("pg_ctl", "restart", "-D", data, "-l", postgres._log, "-m", mode)
        return True

    def _strike_engine(self, how, seconds):
        engine = self.engines[-1]
        if how == "freeze":
            engine.loop.call_soon_threadsafe(time.sleep, seconds)
        else:
            engine.__exit__()
            time.sleep(seconds / 2)
            successor = ScriptedEngine(self._tokenizer, script, port=engine.port)
            self.engines.append(successor.__enter__())
        return True

    def _strike_sandbox(self, how, seconds):
        running = [each for each in containers(self.url) if each.status == "running"]
        with suppress(APIError, IndexError):  # it may end by itself at any moment
            victim = running[-1]
            if how == "kill":
                victim.kill()
            else:
                victim.pause()
                time.sleep(seconds / 2)
                victim.unpause()
            return True


@contextmanager
def _frozen(pids):
    def send(number):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


def run_chaos(model, folder, *, episodes, blows, seed):
    """Raises `AssertionError` if a guarantee broke; otherwise returns what happened."""
    tasks = [
        {"id": number, "prompt": "Count.", "grader": None if number % 4 else GRADER}
        for number in range(episodes // SAMPLES)
    ]
    with ExitStack() as stack:
        trainer = stack.enter_context(ThreadPoolExecutor(1))
        chaos = Chaos(stack, model, folder, seed)
        client = stack.enter_context(Client(f"http://ipv4:{','.join(chaos.addresses)}"))
        run = client.submit(tasks, samples=SAMPLES, image="local/busybox:1", max_attempts=20)
        training = trainer.submit(_train, run)

        def turns():
            return sql(chaos.url, "SELECT count(*) FROM log WHERE part = 0")[0][0]

        # Blows are spread over the first part of the work, so that all of them land on some.
        while not training.done():
            due = min(blows, blows * turns() / (0.6 * episodes * (COMMANDS + 1)))
            if chaos.blows.total() < due:
                chaos.strike()
            time.sleep(0.5)
            chaos.revive()
        delivered = training.result()
        assert run.status().completed == episodes
        _check(chaos, delivered, episodes)
        eventually(lambda: not containers(chaos.url), 120)
        counted = sql(chaos.url, "SELECT name, label, value FROM counters")
        return {
            "blows": {" ".join(blow): times for blow, times in chaos.blows.items()},
            "attempts": sql(chaos.url, "SELECT count(*) FROM attempts")[0][0],
            **{
                kind: {label: int(value) for name, label, value in counted if name == kind}
                for kind in ("takeovers", "faults")
            },
        }


def _train(run):
    delivered = []
    for step, batch in enumerate(run.batches(groups=2)):
        batch.ack(step=step)
        delivered += batch.episodes
    return delivered


def _check(chaos, delivered, episodes):
    assert len(delivered) == len({each.episode_id for each in delivered}) == episodes
    for episode in delivered:
        marks = [MARK.match(call.arguments["command"])[1] for call in episode.tool_calls]
        shown = [call.output.split() for call in episode.tool_calls]
        assert shown == [marks[: count + 1] for count in range(COMMANDS)], episode
        assert episode.reward == (None if int(episode.task_id) % 4 else 1), episode
    # Lost attempts too: no sandbox ran a command twice.
    for row in sql(chaos.url, "SELECT agent, turn, part, arrays, body FROM log WHERE part > 0"):
        marks = codec.decode(codec.Row(*row)).output.split()
        assert len(marks) == len(set(marks)) == row["turn"] + 1, marks
    trained = trained_in(delivered)
    assert len(trained) == len(set(trained)) == episodes * (COMMANDS + 1)
    assert set(trained) <= set(sampled_by(*chaos.engines))
