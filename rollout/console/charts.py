"""The geometry of plots, which the templates draw as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

LEFT, RIGHT, TOP, BOTTOM = 52, 348, 12, 132  # the axes, in a 360 by 160 picture


@dataclass(frozen=True, slots=True)
class Plot:
    lines: dict[str, str]  # SVG points by the name of the series
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    latest: dict[str, str]  # each series' last value


def plot(series: Mapping[str, Sequence[tuple[int, float]]], unit: str = "") -> Plot | None:
    """Lines of (policy version, value), on an axis that includes zero."""
    if not (points := [point for line in series.values() for point in line]):
        return None
    xs, ys = zip(*points, strict=True)
    first, last = min(xs), max(xs)
    low, high = -_round_up(-min(*ys, 0)), _round_up(max(*ys, 0))
    high = high if high > low else 1

    def across(x: float) -> float:
        share = (x - first) / (last - first) if last > first else 0.5
        return round(LEFT + share * (RIGHT - LEFT), 1)

    def down(y: float) -> float:
        return round(BOTTOM - (y - low) / (high - low) * (BOTTOM - TOP), 1)

    def label(y: float) -> str:
        return f"{y:,.0f}{unit}" if abs(y) >= 100 else f"{y:.3g}{unit}"

    def path(line: Sequence[tuple[int, float]]) -> str:
        doubled = [*line, line[-1]]  # a line of one point is drawn only if it has two ends
        return " ".join(f"{across(x)},{down(y)}" for x, y in doubled)

    return Plot(
        lines={name: path(line) for name, line in series.items() if line},
        x_ticks=[(across(x), f"v{x}") for x in sorted({first, (first + last) // 2, last})],
        y_ticks=[(down(y), label(y)) for y in (low, (low + high) / 2, high)],
        latest={name: label(line[-1][1]) for name, line in series.items() if line},
    )


def _round_up(value: float) -> float:
    if value <= 0:
        return 0
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 3, 4, 6, 8, 10) if step * power >= value)
