"""The garbage collector's pace, for processes that are the service's own."""

import gc


def collect_rarely() -> None:
    """Call once started. By default, every few turns would set off a walk over live episodes."""
    gc.freeze()
    gc.set_threshold(20_000)
