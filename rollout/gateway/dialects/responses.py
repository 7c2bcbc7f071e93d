"""OpenAI Responses."""

import re
from collections.abc import Iterator
from typing import Any, Literal

import orjson
from msgspec import Struct, json, structs

from rollout.gateway.ask import Answer, Ask, Refusal, unsupported
from rollout.gateway.dialects import Json, chat
from rollout.gateway.dialects.fields import (
    NO_PARAMETERS,
    Body,
    Content,
    Count,
    arguments_of,
    text_of,
)
from rollout.records.message import Message, ToolCall, ToolSchema

RESPONSE_ID = re.compile(r"resp_(\d{1,9})")


class Item(Struct, gc=False):
    type: str = "message"
    role: Literal["system", "developer", "user", "assistant"] = "user"
    content: Content = None
    summary: Content = None
    name: str = ""
    arguments: str | dict[str, Any] = ""  # an object only in the items that are refused
    call_id: str | None = None
    output: Content = None


class Tool(Struct):
    type: str
    name: str = ""
    description: str | None = None
    parameters: dict[str, Any] | None = None


class Text(Struct):
    format: dict[str, Any] | None = None


class Request(Body, kw_only=True):
    input: str | list[Item]
    instructions: str | None = None
    tools: list[Tool] | None = None
    max_output_tokens: Count | None = None
    previous_response_id: str | None = None
    text: Text | None = None
    conversation: Any = None
    background: bool | None = None


_decode = json.Decoder(Request).decode


def read(body: bytes) -> Ask:
    request = _decode(body)
    if request.conversation or request.background:
        raise Refusal("'conversation' and 'background' are not supported")
    messages = [Message("system", request.instructions)] if request.instructions else []
    for item in [Item(content=request.input)] if isinstance(request.input, str) else request.input:
        _append(messages, item)
    tools, shape = request.tools or [], request.text.format if request.text else None
    return Ask(
        messages=messages,
        tools=[
            ToolSchema(tool.name, tool.description or "", tool.parameters or NO_PARAMETERS)
            for tool in tools
            if tool.type == "function"
        ],
        template_kwargs=request.chat_template_kwargs or {},
        max_tokens=request.max_output_tokens,
        wishes=request.wishes(
            response_format=(shape or {}).get("type"),
            tools=[tool.name or tool.type for tool in tools if tool.type != "function"],
        ),
        after=_turn(request.previous_response_id) if request.previous_response_id else None,
        model=request.model,
        stream=bool(request.stream),
    )


def write(ask: Ask, answer: Answer) -> Json:
    cut = answer.finish == "length"
    return {
        "id": f"resp_{answer.turn}",
        "object": "response",
        "created_at": answer.created,
        "model": ask.model,
        "status": "incomplete" if cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "error": None,
        "output": list(_items(answer.message, answer.turn)),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": answer.prompt_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": answer.sampled_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": answer.prompt_tokens + answer.sampled_tokens,
        },
    }


def stream(ask: Ask, answer: Answer) -> Iterator[Json | str]:
    for number, (name, fields) in enumerate(_events(write(ask, answer))):
        yield {"type": f"response.{name}", "sequence_number": number, **fields}


error = chat.error


def stream_error(refusal: Refusal) -> Json:
    failed = {"object": "response", "status": "failed", "output": [], **error(refusal)}
    return {"type": "response.failed", "sequence_number": 0, "response": failed}


def _turn(response_id: str) -> int:
    if not (found := RESPONSE_ID.fullmatch(response_id)):
        raise Refusal("'previous_response_id' names no response of this session")
    return int(found[1])


def _append(messages: list[Message], item: Item) -> None:
    """One reply is several items, which are joined again."""
    match item.type:
        case "message" if item.role != "assistant":
            role = "system" if item.role == "developer" else item.role
            messages.append(Message(role, text_of(item.content)))
        case "function_call_output":
            messages.append(Message("tool", text_of(item.output), tool_call_id=item.call_id or ""))
        case "message" | "reasoning" | "function_call":
            joined = messages and messages[-1].role == "assistant"
            messages.append(_with(messages.pop() if joined else Message("assistant"), item))
        case other:
            raise unsupported(f"an input item of the type '{other}'")


def _with(reply: Message, item: Item) -> Message:
    if item.type == "reasoning":
        return structs.replace(reply, reasoning=text_of(item.content or item.summary))
    if item.type == "message":
        return structs.replace(reply, content=reply.content + text_of(item.content))
    arguments = arguments_of(item.arguments) if isinstance(item.arguments, str) else item.arguments
    call = ToolCall(item.name, arguments, item.call_id or "")
    return structs.replace(reply, tool_calls=(*reply.tool_calls, call))


def _items(reply: Message, turn: int) -> Iterator[Json]:
    done = {"status": "completed"}
    if reply.reasoning:
        thought = {"type": "reasoning_text", "text": reply.reasoning}
        yield {"type": "reasoning", "id": f"rs_{turn}", "summary": [], "content": [thought]}
    if reply.content or not reply.tool_calls:
        text = {"type": "output_text", "text": reply.content, "annotations": []}
        yield {"type": "message", "id": f"msg_{turn}", "role": reply.role, "content": [text]} | done
    for call in reply.tool_calls:
        named = {"id": f"fc_{call.id}", "call_id": call.id, "name": call.name}
        arguments = orjson.dumps(call.arguments).decode()
        yield {"type": "function_call", **named, "arguments": arguments} | done


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    begun: Json = response | {"status": "in_progress", "output": [], "usage": None}
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    for index, item in enumerate(response["output"]):
        at = {"item_id": item["id"], "output_index": index}
        if item["type"] == "function_call":
            yield "output_item.added", {"output_index": index, "item": item | {"arguments": ""}}
            yield "function_call_arguments.delta", at | {"delta": item["arguments"]}
            whole = {"name": item["name"], "arguments": item["arguments"]}
            yield "function_call_arguments.done", at | whole
        else:
            (part,), at = item["content"], at | {"content_index": 0}
            yield "output_item.added", {"output_index": index, "item": item | {"content": []}}
            yield "content_part.added", at | {"part": part | {"text": ""}}
            yield f"{part['type']}.delta", at | {"delta": part["text"], "logprobs": []}
            yield f"{part['type']}.done", at | {"text": part["text"], "logprobs": []}
            yield "content_part.done", at | {"part": part}
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}
