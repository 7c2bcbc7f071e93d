"""Segments: the paths through a log's turns. Each turn trains in exactly one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rollout.records.extras import NO_EXTRAS, Extras
from rollout.records.lineage import Parent, parent_of
from rollout.records.log import MAIN, Floats, Reason, Span, Tokens, Turn


@dataclass(frozen=True)
class Segment:
    """Tokens as the engine saw them. The dense arrays are built on first use."""

    agent: str
    reason: Reason
    token_ids: Tokens
    spans: Sequence[Span]  # the ranges of `token_ids` to train on, in order
    sampled_logprobs: Floats  # aligned with the tokens of `spans`
    extras: Extras = NO_EXTRAS

    @property
    def parent(self) -> Parent | None:
        """Of a subagent: the agent and turn that spawned it."""
        return parent_of(self.agent)

    @cached_property
    def policy_versions(self) -> NDArray[np.int32]:
        """Aligned with `token_ids`; -1 where the mask is 0."""
        versions = np.full(len(self.token_ids), -1, np.int32)
        for start, end, version in self.spans:
            versions[start:end] = version
        return versions

    @cached_property
    def loss_mask(self) -> NDArray[np.uint8]:
        """Aligned with `token_ids`; 1 on sampled tokens."""
        return (self.policy_versions >= 0).view(np.uint8)

    @cached_property
    def logprobs(self) -> Floats:
        """Aligned with `token_ids`; 0 where the mask is 0."""
        logprobs = np.zeros(len(self.token_ids), np.float32)
        logprobs[self.loss_mask.view(np.bool_)] = self.sampled_logprobs
        return logprobs


def segments_of(turns: Iterable[Turn]) -> list[Segment]:
    paths = list(paths_of(turns))
    return [_join(*each, reason) for each, reason in zip(paths, reasons_of(paths), strict=True)]


def reasons_of(paths: Sequence[tuple[list[Turn], int]]) -> list[Reason]:
    """What looked like a side request is a start if it went on, or if there is nothing else."""
    reasons: list[Reason] = [
        "start" if path[shared].reason == "auxiliary" and len(path) > 1 else path[shared].reason
        for path, shared in paths
    ]
    return ["start", *reasons[1:]] if set(reasons) == {"auxiliary"} else reasons


def paths_of(turns: Iterable[Turn]) -> Iterator[tuple[list[Turn], int]]:
    """The path to each leaf turn, and how many of its first turns an earlier path has trained."""
    ordered = sorted(turns, key=lambda turn: (turn.agent != MAIN, turn.agent, turn.number))
    by_key = {(turn.agent, turn.number): turn for turn in ordered}
    parents = {(turn.agent, turn.parent) for turn in ordered}
    untrained = set(by_key)
    for key, leaf in by_key.items():
        if key in parents:
            continue
        path = [leaf]
        while (parent := path[-1].parent) is not None:
            path.append(by_key[leaf.agent, parent])
        path.reverse()
        shared = sum((turn.agent, turn.number) not in untrained for turn in path)
        untrained -= {(turn.agent, turn.number) for turn in path}
        yield path, shared


def _join(path: Sequence[Turn], shared: int, reason: Reason) -> Segment:
    """Join a path of turns, of which the first `shared` train elsewhere."""
    spans, offset = [], 0
    for position, turn in enumerate(path):
        offset += len(turn.context)
        if position >= shared:
            for start, end, version in turn.versions:
                spans.append(Span(offset + start, offset + end, version))
        offset += len(turn.sampled)
    return Segment(
        agent=path[0].agent,
        reason=reason,
        token_ids=np.concatenate([part for turn in path for part in (turn.context, turn.sampled)]),
        spans=spans,
        sampled_logprobs=np.concatenate([turn.logprobs for turn in path[shared:]]),
        extras=Extras.join(
            [
                turn.extras.as_context() if at < shared else turn.extras
                for at, turn in enumerate(path)
            ]
        ),
    )
