"""Where the tools that run in the service get their answers."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveFloat, SecretStr

from rollout.records.options.agent import Names
from rollout.records.settings.extensions import ExtensionSettings

HttpUrl = Annotated[str, Field(pattern=r"^https?://")]


class ToolSettings(ExtensionSettings):
    documents: Path | None = None
    """A folder of text, HTML and PDF files, for `search` and `scholar` without a provider."""
    searxng_url: HttpUrl | None = None
    """A SearXNG instance for `search`."""
    openalex_key: SecretStr | None = None
    """An OpenAlex API key. With one, `scholar` searches OpenAlex."""
    openalex_url: HttpUrl = "https://api.openalex.org"
    """Where OpenAlex is."""
    provider_rate: PositiveFloat = 10
    """The most requests a second from one worker to one search provider."""
    provider_patience: PositiveFloat = 60
    """Seconds for which a failing search provider is tried again, before the attempt is lost."""
    visit_networks: Names = []
    """Private networks that `visit` may reach after all, such as 10.2.0.0/16."""
    mcp_servers: dict[str, str] = {}
    """MCP servers by name, each a URL or a command. Their tools are named `NAME_TOOL`."""
