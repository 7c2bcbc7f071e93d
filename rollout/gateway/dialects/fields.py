"""The fields that the dialects have in common."""

from typing import Annotated, Any

import orjson
from msgspec import Meta, Struct

from rollout.gateway.ask import unsupported

Count = Annotated[int, Meta(ge=1)]
NO_PARAMETERS = {"type": "object", "properties": {}}
TEXT_PARTS = {"text", "input_text", "output_text", "summary_text", "reasoning_text"}


class Part(Struct, gc=False):
    type: str
    text: str = ""


Content = str | list[Part] | None


class Wishes(Struct, kw_only=True):
    """What a harness may ask for and only the run decides."""

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    repetition_penalty: float | None = None
    seed: int | None = None
    logit_bias: dict[str, float] | None = None
    logprobs: bool | None = None
    tool_choice: Any = None


class Body(Wishes, kw_only=True):
    model: str = ""
    stream: bool | None = None
    chat_template_kwargs: dict[str, Any] | None = None

    def wishes(self, **others: Any) -> dict[str, Any]:
        named = {name: getattr(self, name) for name in Wishes.__struct_fields__} | others
        return {name: value for name, value in named.items() if value not in (None, {}, [])}


def text_of(content: Content) -> str:
    if not isinstance(content, list):
        return content or ""
    for part in content:
        if part.type not in TEXT_PARTS:
            raise unsupported(f"content of the type '{part.type}'")
    return "\n".join(part.text for part in content)


def arguments_of(text: str) -> dict[str, Any]:
    """A call's arguments. Text that is no JSON object is kept whole, as the one argument."""
    try:
        value = orjson.loads(text or "{}")
    except orjson.JSONDecodeError:
        value = None
    return value if isinstance(value, dict) else {"input": text}
