"""Where a run's sampled tokens went."""

from msgspec import Struct


class LengthBand(Struct, frozen=True):
    """Episodes or windows with over half of `up_to` sampled tokens, and at most `up_to`."""

    up_to: int
    delivered: int
    late: int  # of those delivered, how many were past `max_staleness`
    dropped: int  # as stale


class Recall(Struct, frozen=True):
    """An episode that was found to have leaked after a trainer had been given some of it."""

    episode_id: str
    batch_id: int
    step: int | None  # with which the batch was acknowledged


class Accounts(Struct, frozen=True):
    """Each token of an ended attempt or a closed window is in exactly one of the first seven."""

    delivered: int  # and acknowledged
    waiting: int  # for its group, its teacher, a trainer or an acknowledgement
    stale: int
    filtered: int  # in a group with equal rewards, in no window, or of an untrained agent
    quarantined: int
    failed: int  # in an attempt that a fault or a cancellation ended
    evaluation: int
    by_length: list[LengthBand]
    recalled: list[Recall]
    policy_version: int
    paused: bool
