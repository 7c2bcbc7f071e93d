"""The paths through a log's turns, one for each segment. Each turn trains in exactly one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

from rollout.records.log import MAIN, Reason


class Node(Protocol):
    """A turn's place among the others."""

    @property
    def agent(self) -> str: ...
    @property
    def number(self) -> int: ...
    @property
    def parent(self) -> int | None: ...
    @property
    def reason(self) -> Reason: ...


N = TypeVar("N", bound=Node)


@dataclass(frozen=True, slots=True)
class Path(Generic[N]):
    turns: list[N]  # from a root to a leaf
    shared: int  # how many of the first turns an earlier path has trained
    reason: Reason


def paths_of(turns: Iterable[N]) -> list[Path[N]]:
    """What looked like a side request is a start if it went on, or if there is nothing else."""
    trees: defaultdict[str, dict[int, N]] = defaultdict(dict)
    for turn in turns:
        trees[turn.agent][turn.number] = turn
    agents = sorted(trees, key=lambda agent: (agent != MAIN, agent))
    paths = [path for agent in agents for path in _to_leaves(trees[agent])]
    if {path.reason for path in paths} == {"auxiliary"}:
        paths[0] = replace(paths[0], reason="start")
    return paths


def _to_leaves(tree: dict[int, N]) -> Iterator[Path[N]]:
    trained: set[int] = set()
    for leaf in sorted(tree.keys() - {turn.parent for turn in tree.values()}):
        numbers = [leaf]
        while (parent := tree[numbers[-1]].parent) is not None:
            numbers.append(parent)
        turns = [tree[number] for number in reversed(numbers)]
        shared = len(trained.intersection(numbers))
        trained.update(numbers)
        reason = turns[shared].reason
        yield Path(turns, shared, "start" if reason == "auxiliary" and len(turns) > 1 else reason)
