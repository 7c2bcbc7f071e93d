"""The policy and its engine."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveFloat, SecretStr

from rollout.records.validation import Strict

EngineUrls = Annotated[str, Field(pattern=r"^https?://[^,\s]+(,https?://[^,\s]+)*$")]


class EngineSettings(Strict):
    model: str | None = None
    """The policy: a name on the Hugging Face Hub, or a folder."""
    engine: EngineUrls | None = None
    """URLs of vLLM servers, separated by commas. Without any, transformers runs the model here."""
    engine_api_key: SecretStr | None = None
    """The value of vLLM's --api-key."""
    engine_patience: PositiveFloat = 180
    """Seconds that a request waits for an engine that is away, before its attempt is lost."""
    chat_template: Path | None = None
    """A Jinja file to use in place of the model's own chat template."""

    @property
    def engine_urls(self) -> list[str]:
        return self.engine.split(",") if self.engine else []
