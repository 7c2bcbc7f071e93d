"""Errors, sorted by who must act on them."""


class RolloutError(Exception):
    """The base of every error of the service. Its text is fit to show to a user."""


class InvalidInput(RolloutError):
    """A task, setting or request is wrong, and nothing was done with it."""


class NotFound(RolloutError):
    """No run, episode or batch has that name."""


class Conflict(RolloutError):
    """The request is sound, but the state of the run or batch does not allow it."""


class Denied(RolloutError):
    """The caller has no valid token, or its role does not allow the request."""


class Unavailable(RolloutError):
    """The server or its database cannot be reached."""


class Fault(RolloutError):
    """The infrastructure failed an attempt. It is retried, and never observed or rewarded."""


class EngineFault(Fault):
    """The engine stayed out of reach, or kept failing."""


class EngineRejected(RolloutError):
    """The engine refused a request, and would refuse it again."""


class LeaseLost(RolloutError):
    """The episode was cancelled or given to another worker, so this one may write no more."""
