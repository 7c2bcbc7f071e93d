"""A segment: the tokens along one path through a log's turns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rollout.records.extras import NO_EXTRAS, Extras
from rollout.records.lineage import Parent, parent_of
from rollout.records.log import Floats, Reason, Span, Tokens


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
