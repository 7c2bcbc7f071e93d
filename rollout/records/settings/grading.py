"""What graders may use. A task names none of these addresses or paths."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveInt, SecretStr

from rollout.records.validation import Strict


class GradingSettings(Strict):
    judge_url: Annotated[str, Field(pattern=r"^https?://")] | None = None
    """The base URL of an OpenAI-compatible API for `judge` graders, ending in /v1."""
    judge_model: str | None = None
    """The judge's name at that URL."""
    judge_api_key: SecretStr | None = None
    """Sent to the judge as a bearer token."""
    judge_max_chars: PositiveInt = 60_000
    """The most characters of the agent's work that the judge is shown."""
    swe_rebench_checkout: Path | None = None
    """A clone of SWE-rebench/SWE-rebench-V2, whose log parsers the service then runs."""
