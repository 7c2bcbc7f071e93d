"""The fields of a task that say what to keep from the policy, and what to keep of its work."""

from typing import Annotated

from pydantic import Field

from rollout.records.validation import Strict


class SealFields(Strict):
    reference_patch: str | None = None
    """The solution as a unified diff. Like `solution`, it never enters the agent's sandbox."""
    secrets: list[Annotated[str, Field(min_length=8)]] = []
    """Strings that neither the sandbox nor the policy's context may hold."""
    artifacts: list[Annotated[str, Field(pattern=r"^[^\x00]+$")]] = []
    """Files and folders to keep when the agent ends, absolute or relative to the workdir."""
