"""What a task asks of its seal. Every default is the closed choice."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from sandboxes.seal.hosts import check_pattern

GitPolicy = Literal["ancestors", "squash", "keep"]
Hosts = list[Annotated[str, AfterValidator(check_pattern)]]


class SealPolicy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    git: GitPolicy = "ancestors"
    """The history that repositories keep: HEAD's ancestors, one new commit, or all of it."""
    allowed_hosts: Hosts = []
    """What the agent may reach through the proxy: `host`, `host:port`, `*.domain` or `*`."""
    setup_hosts: Hosts = []
    """What the set-up may reach through the proxy."""
    grading_hosts: Hosts = []
    """What the grader may reach through the proxy."""
    scan_ignore: list[Annotated[str, Field(pattern=r"^[^\x00]+$")]] = []
    """Files and folders that may hold the answer. `/` turns the scan off."""

    @property
    def waived(self) -> tuple[str, ...]:
        """The controls that the agent's sandbox goes without, as reports list them."""
        return (
            *(["git history is kept"] if self.git == "keep" else []),
            *(f"{host} may be reached" for host in self.allowed_hosts),
            *(f"{path} is not scanned" for path in self.scan_ignore),
        )
