"""Where the tools that run in the service get their answers."""

from pathlib import Path

from rollout.records.settings.extensions import ExtensionSettings


class ToolSettings(ExtensionSettings):
    documents: Path | None = None
    """A folder of text, HTML and PDF files for `search`, `scholar` and `visit` to read."""
