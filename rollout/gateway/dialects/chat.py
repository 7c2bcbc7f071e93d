"""OpenAI Chat Completions."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct, json

from rollout.gateway.ask import Answer, Ask, Refusal, unsupported
from rollout.gateway.dialects import Json
from rollout.gateway.dialects.fields import (
    NO_PARAMETERS,
    Body,
    Content,
    Count,
    arguments_of,
    text_of,
)
from rollout.records.message import Message, ToolCall, ToolSchema, as_chat


class Invocation(Struct, gc=False):
    name: str
    arguments: str = ""


class Call(Struct, gc=False):
    function: Invocation
    id: str = ""


class ChatMessage(Struct, gc=False):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Content = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[Call] | None = None
    tool_call_id: str | None = None

    def message(self) -> Message:
        calls = [
            ToolCall(call.function.name, arguments_of(call.function.arguments), call.id)
            for call in self.tool_calls or ()
        ]
        return Message(
            "system" if self.role == "developer" else self.role,
            text_of(self.content),
            self.reasoning_content or self.reasoning or "",
            tuple(calls),
            self.tool_call_id or "",
        )


class Function(Struct):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None


class Tool(Struct):
    type: str = "function"
    function: Function | None = None

    def schema(self) -> ToolSchema:
        if not (function := self.function):
            raise unsupported(f"a tool of the type '{self.type}'")
        parameters = function.parameters or NO_PARAMETERS
        return ToolSchema(function.name, function.description or "", parameters)


class Request(Body, kw_only=True):
    messages: list[ChatMessage]
    tools: list[Tool] | None = None
    max_tokens: Count | None = None
    max_completion_tokens: Count | None = None
    stop: str | list[str] | None = None
    n: Count | None = None
    response_format: dict[str, Any] | None = None
    functions: Any = None


_decode = json.Decoder(Request).decode


def read(body: bytes) -> Ask:
    request = _decode(body)
    if (request.n or 1) > 1:
        raise Refusal("'n' must be 1; send one request for each sample")
    if request.functions:
        raise Refusal("'functions' is not supported; use 'tools'")
    return Ask(
        messages=[each.message() for each in request.messages],
        tools=[tool.schema() for tool in request.tools or ()],
        template_kwargs=request.chat_template_kwargs or {},
        max_tokens=request.max_completion_tokens or request.max_tokens,
        stop=[request.stop] if isinstance(request.stop, str) else request.stop or (),
        wishes=request.wishes(response_format=(request.response_format or {}).get("type")),
        model=request.model,
        stream=bool(request.stream),
    )


def write(ask: Ask, answer: Answer) -> Json:
    choice = {"index": 0, "message": as_chat(answer.message), "finish_reason": _finish(answer)}
    return _completion(ask, answer, "chat.completion", choice) | {"usage": _usage(answer)}


def stream(ask: Ask, answer: Answer) -> Iterator[Json | str]:
    delta, kind = as_chat(answer.message), "chat.completion.chunk"
    for index, call in enumerate(delta.get("tool_calls", ())):
        call["index"] = index
    yield _completion(ask, answer, kind, {"index": 0, "delta": delta, "finish_reason": None})
    # Usage rides on the last choice: a chunk without one breaks clients that did not ask for it.
    last = {"index": 0, "delta": {}, "finish_reason": _finish(answer)}
    yield _completion(ask, answer, kind, last) | {"usage": _usage(answer)}
    yield "[DONE]"


def error(refusal: Refusal) -> Json:
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    return {"error": {"message": str(refusal), "type": kind, "param": None, "code": refusal.code}}


stream_error = error


def _completion(ask: Ask, answer: Answer, kind: str, choice: Json) -> Json:
    return {
        "id": f"chatcmpl-{answer.turn}",
        "object": kind,
        "created": answer.created,
        "model": ask.model,
        "choices": [choice],
    }


def _finish(answer: Answer) -> str:
    return "tool_calls" if answer.finish == "stop" and answer.message.tool_calls else answer.finish


def _usage(answer: Answer) -> Json:
    return {
        "prompt_tokens": answer.prompt_tokens,
        "completion_tokens": answer.sampled_tokens,
        "total_tokens": answer.prompt_tokens + answer.sampled_tokens,
    }
