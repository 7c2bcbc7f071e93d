"""Anthropic Messages."""

from collections.abc import Iterator
from typing import Any, Literal

import orjson
from msgspec import Struct, json

from rollout.gateway.ask import Answer, Ask, Overflow, Refusal, unsupported
from rollout.gateway.dialects import Json
from rollout.gateway.dialects.fields import Body, Content, Count, text_of
from rollout.records.message import Message, ToolCall, ToolSchema

ERROR_TYPES = {401: "authentication_error", 404: "not_found_error", 413: "request_too_large"}
SIGNATURE = "unsigned"  # clients discard a thinking block that has none
# Claude Code puts this among the system blocks. It is no part of the prompt, and it can vary.
BILLING_BLOCK = "x-anthropic-billing-header:"


class Block(Struct, gc=False):
    type: str
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: dict[str, Any] = {}
    tool_use_id: str = ""
    content: Content = None


class Entry(Struct, gc=False):
    role: Literal["system", "user", "assistant"]
    content: str | list[Block]

    def messages(self) -> Iterator[Message]:
        """Each tool result is a message of its own, before the rest of the entry."""
        if isinstance(self.content, str):
            yield Message(self.role, self.content)
            return
        texts, thoughts, calls, results = [], [], [], 0
        for block in self.content:
            match block.type:
                case "text":
                    texts.append(block.text)
                case "thinking" | "redacted_thinking":
                    thoughts.append(block.thinking)
                case "tool_use":
                    calls.append(ToolCall(block.name, block.input, block.id))
                case "tool_result":
                    results += 1
                    yield Message("tool", text_of(block.content), tool_call_id=block.tool_use_id)
                case other:
                    raise unsupported(f"content of the type '{other}'")
        if texts or not results:
            yield Message(self.role, "\n".join(texts), "\n".join(thoughts), tuple(calls))


class Tool(Struct):
    name: str = ""
    description: str = ""
    input_schema: dict[str, Any] | None = None  # None for a tool that Anthropic defines


class OutputConfig(Struct):
    format: dict[str, Any] | None = None


class Request(Body, kw_only=True):
    messages: list[Entry]
    system: Content = None
    tools: list[Tool] | None = None
    max_tokens: Count | None = None
    stop_sequences: list[str] | None = None
    output_config: OutputConfig | None = None


_decode = json.Decoder(Request).decode


def read(body: bytes) -> Ask:
    request = _decode(body)
    system, tools = request.system, request.tools or []
    if isinstance(system, list):
        system = [part for part in system if not part.text.startswith(BILLING_BLOCK)]
    messages = [Message("system", text_of(system))] if system else []
    shape = request.output_config.format if request.output_config else None
    choice = request.tool_choice
    return Ask(
        messages=messages + [each for entry in request.messages for each in entry.messages()],
        tools=[
            ToolSchema(tool.name, tool.description, tool.input_schema)
            for tool in tools
            if tool.input_schema is not None
        ],
        template_kwargs=request.chat_template_kwargs or {},
        max_tokens=request.max_tokens,
        stop=request.stop_sequences or (),
        wishes=request.wishes(
            tool_choice=choice.get("type") if isinstance(choice, dict) else choice,
            response_format=(shape or {}).get("type"),
            tools=[tool.name for tool in tools if tool.input_schema is None],
        ),
        model=request.model,
        stream=bool(request.stream),
    )


def write(ask: Ask, answer: Answer) -> Json:
    return {
        "id": f"msg_{answer.turn}",
        "type": "message",
        "role": "assistant",
        "model": ask.model,
        "content": list(_blocks(answer.message)),
        **_ending(answer),
        "usage": {"input_tokens": answer.prompt_tokens, "output_tokens": answer.sampled_tokens},
    }


def stream(ask: Ask, answer: Answer) -> Iterator[Json | str]:
    message = write(ask, answer)
    begun: Json = {"content": [], "stop_reason": None, "stop_sequence": None}
    usage = message["usage"] | {"output_tokens": 0}
    yield {"type": "message_start", "message": message | begun | {"usage": usage}}
    for index, block in enumerate(message["content"]):
        empty, deltas = _split(block)
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": _ending(answer), "usage": message["usage"]}
    yield {"type": "message_stop"}


def error(refusal: Refusal) -> Json:
    kind = "api_error" if refusal.status >= 500 else "invalid_request_error"
    message = str(refusal)
    if isinstance(refusal, Overflow):  # harnesses read the two numbers
        message = f"prompt is too long: {refusal.tokens} tokens > {refusal.limit - 1} maximum"
    kind = ERROR_TYPES.get(refusal.status, kind)
    return {"type": "error", "error": {"type": kind, "message": message}}


stream_error = error


def _blocks(reply: Message) -> Iterator[Json]:
    if reply.reasoning:
        yield {"type": "thinking", "thinking": reply.reasoning, "signature": SIGNATURE}
    if reply.content or not reply.tool_calls:
        yield {"type": "text", "text": reply.content}
    for call in reply.tool_calls:
        yield {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}


def _split(block: Json) -> tuple[Json, list[Json]]:
    """A block without its content, and the deltas that fill it."""
    if block["type"] == "tool_use":
        arguments = orjson.dumps(block["input"]).decode()
        return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": arguments}]
    fields = [field for field in block if field != "type"]
    deltas = [{"type": f"{field}_delta", field: block[field]} for field in fields]
    return block | dict.fromkeys(fields, ""), deltas


def _ending(answer: Answer) -> Json:
    reason = "stop_sequence" if answer.stop else "end_turn"
    if answer.finish == "length":
        reason = "max_tokens"
    elif answer.message.tool_calls:
        reason = "tool_use"
    return {"stop_reason": reason, "stop_sequence": answer.stop}
