"""Chat messages, in the one shape that every template and dialect is converted to and from."""

from typing import Any, Literal

from msgspec import Struct, json, structs

Role = Literal["system", "user", "assistant", "tool"]


class ToolSchema(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema


class ToolCall(Struct, frozen=True, omit_defaults=True):
    name: str
    arguments: dict[str, Any] = {}
    id: str = ""
    error: str | None = None  # why the policy's text is not a valid call


class Message(Struct, frozen=True, omit_defaults=True):
    role: Role
    content: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""  # of a tool message: the call that it answers


def as_chat(message: Message) -> dict[str, Any]:
    """The message as OpenAI's Chat Completions API spells it."""
    shaped: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.reasoning:
        shaped["reasoning_content"] = message.reasoning
    if message.tool_call_id:
        shaped["tool_call_id"] = message.tool_call_id
    for call in message.tool_calls:
        function = {"name": call.name, "arguments": json.encode(call.arguments).decode()}
        calls = shaped.setdefault("tool_calls", [])
        calls.append({"id": call.id, "type": "function", "function": function})
        shaped["content"] = message.content or None
    return shaped


def as_function(tool: ToolSchema) -> dict[str, Any]:
    """The tool as that API spells it."""
    return {"type": "function", "function": structs.asdict(tool)}
