"""CPU per turn of `rollout serve` and its Postgres, beside agentlightning's proxy."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from benchmarks.chat import agentlightning, converse
from benchmarks.engine import InstantEngine
from benchmarks.processes import cpu_seconds, postgres_pids, rollout_server
from benchmarks.workload import EPISODES, PROMPT, TURNS, make_workload
from rollout import Client

ROUNDS = 3
WINDOW = 4  # turns that are averaged for one turn's figure


@dataclass
class Contender:
    name: str
    play: Callable[[], object]
    pids: Callable[[], list[int]]
    rounds: list[tuple[float, float, float]] = field(default_factory=list)

    def measure(self, engine: InstantEngine) -> None:
        """Once running free, for the mean, and once in step, to tell the turns apart."""
        before = cpu_seconds(self.pids())
        self.play()
        mean = (cpu_seconds(self.pids()) - before) / TURNS
        marks: list[float] = []
        engine.on_turn = lambda _: marks.append(cpu_seconds(self.pids()))
        self.play()
        engine.on_turn = None
        early, late = ((marks[end] - marks[end - WINDOW]) / WINDOW for end in (6, TURNS - 1))
        self.rounds.append((mean, early, late))

    @property
    def milliseconds(self) -> list[float]:
        """Per turn: the mean, around turn 5, and up to turn 60."""
        return [1000 * median(column) / EPISODES for column in zip(*self.rounds, strict=True)]


def compare(engine: InstantEngine, contenders: list[Contender]) -> None:
    for _ in range(ROUNDS):
        for contender in contenders:
            contender.measure(engine)
    print(f"{'CPU ms per turn':24}{'mean':>8}{'turn 5':>8}{'turn 60':>8}{'60 / 5':>8}{'ratio':>8}")
    for contender in contenders:
        mean, early, late = contender.milliseconds
        figures = (mean, early, late, late / early, mean / contenders[0].milliseconds[0])
        print(f"{contender.name:24}" + "".join(f"{figure:8.2f}" for figure in figures))


def main(folder: Path) -> None:
    workload = make_workload(folder, tool_calls=True)
    task = {"prompt": PROMPT, "files": workload.files}
    with (
        InstantEngine(workload) as engine,
        agentlightning(engine.url, folder) as (peer, open_episodes),
        rollout_server(folder, "--model", workload.model, "--engine", engine.url) as (pid, address),
        Client(address) as client,
    ):

        def play() -> None:
            run = client.submit([task], samples=EPISODES, max_turns=TURNS)
            assert run.wait().completed == EPISODES

        ours = Contender("rollout", play, lambda: [pid, *postgres_pids(folder)])
        theirs = Contender(
            "agentlightning", lambda: converse(workload, open_episodes()), lambda: [peer]
        )
        compare(engine, [ours, theirs])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
