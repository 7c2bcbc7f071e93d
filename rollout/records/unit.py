"""What a trainer leases: an immutable list of samples."""

from msgspec import Struct


class Sample(Struct, frozen=True):
    episode_id: int
    attempt_id: int
    reward: float | None
    oldest_version: int | None  # None when nothing was sampled
