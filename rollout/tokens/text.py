"""A policy behind a chat API. Its turns have text and no tokens, so nothing can train on them."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import orjson

from rollout.engines import Capabilities, Request
from rollout.records.errors import Conflict, InvalidInput
from rollout.records.log import Tokens, Turn
from rollout.records.message import Message, ToolCall, ToolSchema, as_chat, as_function
from rollout.records.options import RunOptions
from rollout.records.options.sampling import Sampling
from rollout.tokens.chat_api import Call, ChatApi
from rollout.tokens.policy import Policy, Reply
from rollout.tokens.renderer import Renderer

NO_TOKENS: Tokens = np.zeros(0, np.int32)
UNKNOWN_CONTEXT = 1 << 40  # only the API's refusal tells when the context is full


class TextRenderer(Renderer):
    """The API does the rendering, so this only remembers what it needs for that."""

    def __init__(self, tools: Sequence[ToolSchema], variables: Mapping[str, Any]) -> None:
        self.tools, self.variables, self.stop_ids = tools, variables, []

    def opening(self, messages: Sequence[Message]) -> Tokens:
        return NO_TOKENS

    def continuation(self, turn: Turn, messages: Sequence[Message]) -> Tokens:
        return NO_TOKENS


class TextPolicy(Policy):
    def __init__(self, name: str, api: ChatApi) -> None:
        self.name, self._api = name, api
        self.capabilities = Capabilities(UNKNOWN_CONTEXT, processed_logprobs=False, label="")

    def _refuse(self) -> NoReturn:
        raise Conflict(f"{self.name} is behind a chat API, so it has no tokens or weights here")

    model = engine = publisher = property(_refuse)

    async def prepare(self, run_id: int) -> None:
        """There are no weights to find out about."""

    def check(self, options: RunOptions) -> None:
        defaults = RunOptions()
        for name in ("max_context", "tool_format", "old_reasoning", "teacher"):
            if getattr(options, name) != getattr(defaults, name):
                raise InvalidInput(f"'{name}' needs the policy's tokens, and a chat API has none")

    def renderer(
        self, tools: Sequence[ToolSchema], tool_format: str, variables: Mapping[str, Any]
    ) -> Renderer:
        return TextRenderer(tools, variables)

    async def converse(
        self, request: Request, renderer: Renderer, messages: Sequence[Message], call_prefix: str
    ) -> tuple[Reply, Message, tuple[int, int]] | None:
        """A reply without tokens, its message, and the API's count of prompt and reply tokens.

        None if the context is full.
        """
        assert isinstance(renderer, TextRenderer)
        # APIs refuse fields that they do not know, so only what differs from a default is sent.
        chosen = set(Sampling.model_fields) - {"max_tokens"}
        fields = request.sampling.model_dump(include=chosen, exclude_defaults=True)
        fields |= {"model": self.name, "messages": [as_chat(each) for each in messages]}
        if renderer.tools:
            fields["tools"] = [as_function(tool) for tool in renderer.tools]
        if renderer.variables:
            fields["chat_template_kwargs"] = renderer.variables
        if not (completion := await self._api.complete(fields, request.max_tokens)):
            return None
        (choice,), usage = completion.choices, completion.usage
        said = choice.message
        calls = (_call(each, f"{call_prefix}{n}") for n, each in enumerate(said.tool_calls or ()))
        text, reasoning = said.content or said.refusal, said.reasoning_content or said.reasoning
        message = Message(
            "assistant", (text or "").strip(), (reasoning or "").strip(), tuple(calls)
        )
        cut = choice.finish_reason == "length"
        reply = Reply(NO_TOKENS, np.zeros(0, np.float32), (), "length" if cut else "stop")
        return reply, message, (usage.prompt_tokens, usage.completion_tokens) if usage else (0, 0)


def _call(call: Call, default_id: str) -> ToolCall:
    name, id = call.function.name, call.id or default_id
    try:
        arguments = orjson.loads(call.function.arguments or "{}")
        if not isinstance(arguments, dict):
            raise ValueError("the arguments must be a JSON object")
    except ValueError as error:
        return ToolCall(name, id=id, error=f"the tool call is not valid: {error}")
    return ToolCall(name, arguments, id)
