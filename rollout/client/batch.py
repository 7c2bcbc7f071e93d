"""A leased batch of whole groups."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from rollout.client.leases import Leases
from rollout.records.episode import Episode


@dataclass(frozen=True, slots=True)
class Batch:
    id: int
    episodes: list[Episode] = field(repr=False)  # those of a group are adjacent
    sampling: dict[str, Any]  # the settings that the tokens were sampled with
    policy_version: int  # the policy's version when the batch was formed
    leases: Leases = field(repr=False)

    @property
    def groups(self) -> list[list[Episode]]:
        return [list(group) for _, group in groupby(self.episodes, lambda each: each.group_id)]

    def ack(self, step: int | None = None) -> None:
        """Mark the batch as trained. Raises `Conflict` if it was meanwhile delivered again."""
        self.leases.acknowledge(self.id, step)

    def release(self) -> None:
        """Give the batch back, to be delivered again."""
        self.leases.release(self.id)
