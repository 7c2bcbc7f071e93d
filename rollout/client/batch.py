"""A leased batch of whole groups."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from rollout.client.advantages import Estimator, Weighting
from rollout.client.leases import Leases
from rollout.client.packing import Layout, Tensors, pack
from rollout.records.episode import Episode


@dataclass(frozen=True, slots=True)
class Batch:
    id: int
    episodes: list[Episode] = field(repr=False)  # those of a group are adjacent
    sampling: dict[str, Any]  # the settings that the tokens were sampled with
    policy_version: int  # the policy's version when the batch was formed
    recalled: list[str]  # episodes of the run that were found to have leaked after delivery
    leases: Leases = field(repr=False)

    @property
    def groups(self) -> list[list[Episode]]:
        return [list(group) for _, group in groupby(self.episodes, lambda each: each.group_id)]

    def pack(
        self,
        layout: Layout = "padded",
        *,
        tensors: Tensors = "numpy",
        advantages: Estimator = "grpo",
        weights: Weighting = "episode",
        pad_id: int = 0,
    ) -> dict[str, Any]:
        """The arrays of a training step, one row for each segment; see docs/training.md."""
        return pack(
            self.episodes,
            layout,
            tensors=tensors,
            advantages=advantages,
            weights=weights,
            pad_id=pad_id,
        )

    def ack(self, step: int | None = None) -> None:
        """Mark the batch as trained. Raises `Conflict` if it was meanwhile delivered again."""
        self.leases.acknowledge(self.id, step)

    def release(self) -> None:
        """Give the batch back, to be delivered again."""
        self.leases.release(self.id)
