"""CPU per turn of the gateway and its Postgres, beside two other gateways, and bytes on disk."""

import json
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks.chat import agentlightning, converse
from benchmarks.engine import InstantEngine
from benchmarks.peers import peer_python
from benchmarks.processes import cpu_seconds, free_port, postgres_pids, rollout_server, server
from benchmarks.workload import EPISODES, PROMPT, TURNS, Workload, make_workload
from rollout import Client
from rollout.store.embedded import embedded_postgres
from tests.support.service import sql
from tests.support.speakers import Chat

ROUNDS = 3


@contextmanager
def rllm(engine_url: str, folder: Path) -> Iterator[tuple[int, str]]:
    """Yields its process id and base URL. It commits each turn to SQLite before it answers."""
    python, port = peer_python("rllm", "rllm-model-gateway==0.1.0"), free_port()
    config = {"sync_traces": True, "health_check_interval": 3600, "log_level": "WARNING"}
    (folder / "rllm.yaml").write_text(json.dumps(config))
    flags = ["--host", "127.0.0.1", "--port", port, "--worker", f"{engine_url}/v1"]
    flags += ["--config", "rllm.yaml", "--db-path", folder / "rllm.db"]
    with server([python, "-m", "rllm_model_gateway", *flags], port, folder) as pid:
        yield pid, f"http://127.0.0.1:{port}"


def play(client: Client, workload: Workload) -> None:
    """From submitting the run to the end of its last episode, audit included."""
    run = client.submit([{"prompt": PROMPT}], outside=True, samples=EPISODES, max_turns=TURNS)
    sessions = [run.open_session() for _ in range(EPISODES)]
    converse(workload, [each.openai_url for each in sessions], [each.api_key for each in sessions])
    assert all(session.finish(1).status == "completed" for session in sessions)


def play_with_tools(client: Client, workload: Workload) -> None:
    run = client.submit([{"prompt": PROMPT}], outside=True, samples=2, max_turns=TURNS)
    for session in run.sessions():
        harness = Chat(session)
        harness.say(PROMPT)
        for observation in workload.observations:
            harness.report(harness.listen().calls[0][0], observation)
        harness.listen()
        session.finish(1)


def main(folder: Path) -> None:
    workload = make_workload(folder, tool_calls=False)
    with (
        InstantEngine(workload) as engine,
        rllm(engine.url, folder) as (rllm_pid, rllm_url),
        agentlightning(engine.url, folder) as (lightning_pid, open_episodes),
        rollout_server(folder, "--model", workload.model, "--engine", engine.url) as (pid, address),
        Client(address) as client,
        embedded_postgres(folder) as database,
    ):

        def through_rllm() -> None:
            names = [secrets.token_hex(8) for _ in range(EPISODES)]
            converse(workload, [f"{rllm_url}/sessions/{name}/v1" for name in names])

        def stored() -> float:
            return sql(database, "SELECT pg_total_relation_size('log')")[0][0] / 1e6

        contenders = {
            "rollout": (lambda: play(client, workload), lambda: [pid, *postgres_pids(folder)]),
            "agentlightning": (
                lambda: converse(workload, open_episodes()),
                lambda: [lightning_pid],
            ),
            "rllm-model-gateway": (through_rllm, lambda: [rllm_pid]),
        }
        rounds: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(ROUNDS):
            for name, (work, pids) in contenders.items():
                before = cpu_seconds(pids())
                work()
                rounds[name].append(1000 * (cpu_seconds(pids()) - before) / TURNS / EPISODES)
        for name, figures in rounds.items():
            ratio = median(figures) / median(rounds["rollout"])
            print(f"{name:20}{median(figures):7.2f} CPU ms per turn {ratio:6.1f}x", flush=True)

        print(f"{(before := stored()) / EPISODES / ROUNDS:.3f} MB on disk per episode", flush=True)
        engine.load(with_tools := make_workload(folder, tool_calls=True))
        play_with_tools(client, with_tools)
        print(f"{(stored() - before) / 2:.3f} MB with a reported tool call in each turn")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
