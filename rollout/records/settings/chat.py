"""A policy behind a chat API."""

from typing import Annotated

from pydantic import Field

from rollout.records.validation import Strict


class ChatApiSettings(Strict):
    chat_api: Annotated[str, Field(pattern=r"^https?://")] | None = None
    """An OpenAI-compatible base URL that serves `model`, in place of an engine. Its key is
    `engine_api_key`. Its episodes have text and no tokens, and never enter a batch."""
