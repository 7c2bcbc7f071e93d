"""A model that audits episodes after the rules have."""

from typing import Annotated, Self

from pydantic import Field, SecretStr, model_validator

from rollout.records.validation import Strict


class AuditSettings(Strict):
    auditor_url: Annotated[str, Field(pattern=r"^https?://")] | None = None
    """The base URL, ending in /v1, of an OpenAI-style server that is the second auditor."""
    auditor_model: str | None = None
    """The model to ask for there."""
    auditor_api_key: SecretStr | None = None
    """Sent to that server as a bearer token."""
    auditor_window: int = Field(default=60_000, ge=2000)
    """About the most characters in one request. A longer episode takes several."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.auditor_url) != bool(self.auditor_model):
            raise ValueError("give both auditor_url and auditor_model, or neither")
        return self
