"""How the console's pages scale with a run's size: `python -m benchmarks.console`."""

import shutil
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import requests
from playwright.sync_api import sync_playwright

from rollout import Client
from rollout.records.settings import Settings
from rollout.server.background import background_service
from rollout.store.embedded import embedded_postgres
from tests.support import cheating
from tests.support.engine import ScriptedEngine, bash
from tests.support.models import make_model, tokenizer_of
from tests.support.service import Deployment, eventually

SIZES = (1_000, 100_000)
SAMPLES = 4
TURNS = 500
REPEATS = 25
PAGES = (
    *("/", "/leakage", "/fleet", "/findings", "/findings?run=exp&rule=saw-secret"),
    *("/runs/exp", "/runs/exp/tasks", "/runs/exp/tasks?passing=never", "/runs/exp/episodes"),
    *("/runs/exp/episodes?verdict=leaked", "/runs/exp/episodes?status=failed"),
    *("/runs/exp/episodes?task=leaks", "/runs/exp/leakage", "/runs/exp/leakage?by=task"),
    *(f"/episodes/12{tab}" for tab in ("", "/timeline", "/work", "/tokens", "/seal")),
    "/groups/3",
)


def copy(deployment: Deployment, table: str, times: int, **changes: str) -> None:
    """Add copies of a table's rows. `changes` are SQL, in which `n` counts the copies from 1."""
    listed = "SELECT column_name FROM information_schema.columns WHERE table_name = $1"
    names = [name for (name,) in deployment.sql(listed, table)]
    values = ", ".join(changes.get(name, f'"{name}"') for name in names)
    columns = ", ".join(f'"{name}"' for name in names)
    copies = f"SELECT {values} FROM {table}, generate_series(1, {times}) n"
    deployment.sql(f"INSERT INTO {table} ({columns}) {copies}")


def fill(deployment: Deployment, size: int) -> None:
    """Copy a run of 12 real episodes, with a new version and a batch for each 96."""
    cheating.play(deployment, samples=SAMPLES)
    for batch in deployment.client.run("exp").batches(groups=3):
        batch.ack()
    times = -(-size // 12) - 1
    task = {"position": "position + 3 * n", "task_id": "task_id || n"}
    group, attempt = "group_id + 3 * n", "attempt_id + 12 * n"
    copy(deployment, "tasks", times, **task)
    copy(deployment, "groups", times, id="id + 3 * n", **task)
    episode = {"id": "id + 12 * n", "newest_version": "n / 8", "tallied": "false"}
    copy(deployment, "episodes", times, group_id=group, attempt_id=attempt, **episode)
    copy(deployment, "attempts", times, id="id + 12 * n", episode_id="episode_id + 12 * n")
    copy(deployment, "log", times, attempt_id=attempt)
    copy(deployment, "seals", times, attempt_id=attempt)
    copy(deployment, "units", times, id="id + 3 * n", group_id=group)
    copy(deployment, "batches", times // 8, id="id + n", version="n")
    began = time.monotonic()
    eventually(lambda: not deployment.sql("SELECT FROM episodes WHERE NOT tallied LIMIT 1"), 900)
    print(f"Tallied {size:,} episodes in {time.monotonic() - began:.0f} s")
    deployment.sql("VACUUM ANALYZE")
    eventually(lambda: "Counting" not in requests.get(f"{deployment.service.http}/runs/exp").text)


def compare_pages(deployments: list[Deployment]) -> None:
    print(f"{'median ms':40}", *(f"{size:>9,}" for size in SIZES), "    ratio")
    with requests.Session() as session:

        def seconds(url: str) -> float:
            began = time.perf_counter()
            session.get(url).raise_for_status()
            return time.perf_counter() - began

        for path in PAGES:
            rounds = [[seconds(d.service.http + path) for d in deployments] for _ in range(REPEATS)]
            small, large = (statistics.median(each) * 1000 for each in zip(*rounds, strict=True))
            print(f"{path:40} {small:9.1f} {large:9.1f} {large / small:9.2f}")


def open_long_episode(deployment: Deployment) -> None:
    said = iter([*[f"Next, the table.\n{bash('seq 100')}"] * (TURNS - 1), "Done."])
    deployment.engine.script = lambda _: next(said)
    (episode,) = deployment.play({"prompt": "Go."}, max_turns=TURNS)
    assert episode.usage.turns == TURNS
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--no-proxy-server", "--disable-background-networking"],
        )
        page = browser.new_page()
        page.goto(deployment.service.http)
        for tab in ("", "?page=9", "/timeline", "/tokens"):
            page.goto(f"{deployment.service.http}/episodes/{episode.episode_id}{tab}")
            loaded = page.evaluate("performance.getEntriesByType('navigation')[0].domComplete")
            print(f"{TURNS} turns, {tab or 'conversation'}: loaded in {loaded:.0f} ms")


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        model = make_model(folder)
        engine = stack.enter_context(ScriptedEngine(tokenizer_of(model), max_context=1 << 20))

        def deploy(name: str) -> Deployment:
            url = stack.enter_context(embedded_postgres(folder / name))
            settings = Settings(model=str(model), engine=engine.url, database_url=url, home=folder)
            service = stack.enter_context(background_service(settings))
            return Deployment(service, stack.enter_context(Client(service.grpc)), engine, url)

        deployments = [deploy(str(size)) for size in SIZES]
        for deployment, size in zip(deployments, SIZES, strict=True):
            fill(deployment, size)
        compare_pages(deployments)
        open_long_episode(deploy("long"))


if __name__ == "__main__":
    main()
