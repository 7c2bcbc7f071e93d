"""Where sandboxes run."""

from typing import Literal

from rollout.records.validation import Strict


class SandboxSettings(Strict):
    sandbox: Literal["auto", "local", "docker"] = "auto"
    """The backend. `auto` is bubblewrap (`local`) for a task with no image, and else Docker."""
