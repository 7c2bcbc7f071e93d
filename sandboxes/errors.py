"""What can go wrong with a sandbox, sorted by whose doing it is."""


class SandboxError(Exception):
    """The base of every error that this library raises."""


class SandboxFault(SandboxError):
    """The infrastructure failed, on evidence from outside the box. Another try may succeed."""


class SandboxRefused(SandboxError):
    """The spec cannot be honoured: its set-up fails, or the backend cannot enforce it."""


class SandboxWrecked(SandboxError):
    """The box no longer takes commands, and nothing outside it is to blame."""
