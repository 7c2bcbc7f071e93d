"""An episode along its time: a lane for each segment of each agent, and for each reward window."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rollout.records.log import MAIN, Exchange, Log, ToolResult
from rollout.store.units import Unit


@dataclass(frozen=True, slots=True)
class Bar:
    kind: str  # engine, tools or window
    left: float  # in percent of the episode
    width: float
    title: str


@dataclass(slots=True)
class Lane:
    agent: str
    note: str
    first: int  # turn
    last: int
    bars: list[Bar] = field(default_factory=list)


def lanes_of(log: Log, samples: Sequence[Unit]) -> list[Lane]:
    """In the order of their start, and then the windows."""
    turns = sorted(log.turns.values(), key=lambda turn: turn.exchange.started)
    timed: list[Exchange | ToolResult] = [*(t.exchange for t in turns), *log.results.values()]
    origin = min((each.started for each in timed), default=0)
    length = max((each.started + each.seconds for each in timed), default=0) - origin or 1

    def bar(kind: str, start: float, seconds: float, title: str) -> Bar:
        left, width = (start - origin) / length * 100, max(seconds / length * 100, 0.1)
        return Bar(kind, round(left, 2), round(width, 2), f"{title}: {seconds:.2f} s")

    lanes, lane_of = [], dict[tuple[str, int | None], Lane]()
    for turn in turns:
        lane = lane_of.get((turn.agent, turn.parent))
        if not lane or lane.last != turn.parent:
            lanes.append(lane := Lane(turn.agent, turn.reason, turn.number, turn.number))
        lane_of[turn.agent, turn.number], lane.last = lane, turn.number
        exchange = turn.exchange
        lane.bars.append(bar("engine", exchange.started, exchange.seconds, f"turn {turn.number}"))
    for result in log.results.values():
        if lane := lane_of.get((result.agent, result.turn)):
            lane.bars.append(bar("tools", result.started, result.seconds, result.name))
    for unit in samples:
        window, reward = unit.samples[0].window, unit.samples[0].reward
        if window and all((MAIN, end) in log.turns for end in (window.first, window.last)):
            first, last = (log.turns[MAIN, end].exchange for end in (window.first, window.last))
            seconds = last.started + last.seconds - first.started
            note = f"window, {unit.state}" + ("" if reward is None else f", reward {reward:g}")
            bars = [bar("window", first.started, seconds, "window")]
            lanes.append(Lane(MAIN, note, window.first, window.last, bars))
    return lanes
