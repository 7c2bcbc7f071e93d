"""What a chat template can express, found by rendering probes, and messages shaped to fit it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rollout.records.errors import InvalidInput
from rollout.records.message import Message, ToolCall, ToolSchema, as_function
from rollout.tokens.model import ChatModel
from rollout.tokens.syntaxes import FENCED_TOOLS, SYNTAXES, Syntax
from rollout.tokens.template import TemplateError

PROBE_TOOL = ToolSchema(
    "probe",
    "Probe-description.",
    {"type": "object", "properties": {"text": {"type": "string", "description": "Any."}}},
)
PROBE_CALL = ToolCall("probe", {"text": "Probe-argument."}, id="call00000")
QUESTION = Message("user", "Probe-question.")


@dataclass(frozen=True, slots=True)
class Dialect:
    model: ChatModel
    variables: Mapping[str, Any]
    syntax: Syntax = SYNTAXES["hermes"]
    native_tools: bool = True  # otherwise calls and results are written into plain messages
    system_role: bool = True  # otherwise the system prompt opens the first user message

    def render(
        self, messages: Sequence[Message], tools: Sequence[ToolSchema] = (), *, prompt: bool = True
    ) -> str:
        """Text for `Vocabulary.encode`; with `prompt`, it ends where the model's reply begins."""
        if tools and not self.native_tools:
            messages, tools = _with_system(messages, self.syntax.instructions(tools)), ()
        return self.model.template.render(
            {
                **self.variables,
                "messages": self._shape(messages),
                "tools": self._defuse([as_function(tool) for tool in tools]) or None,
                "add_generation_prompt": prompt,
            }
        )

    def _shape(self, messages: Sequence[Message]) -> list[dict[str, Any]]:
        shaped: list[dict[str, Any]] = []
        names: dict[str, str] = {}
        mergeable = False  # whether the last message is a user message that we made
        for message in messages:
            role, calls = message.role, message.tool_calls
            content = self.model.vocabulary.defuse(
                message.content, markers=role in ("user", "tool")
            )
            extras: dict[str, Any] = {}
            if message.reasoning:
                extras["reasoning_content"] = self._defuse(message.reasoning)
            if calls and self.native_tools:
                extras["tool_calls"] = self._defuse([_as_call(call) for call in calls])
                names |= {call.id: call.name for call in calls}
            elif calls:
                written = (self.syntax.write(call) for call in calls)
                defused = (self.model.vocabulary.defuse(each, markers=False) for each in written)
                content = "\n".join([content, *defused]).lstrip("\n")
            made = role == "system" and not self.system_role
            if role == "tool" and self.native_tools:
                extras["tool_call_id"] = self._defuse(message.tool_call_id)
                extras["name"] = self._defuse(names.get(message.tool_call_id, ""))
            elif role == "tool":
                content, made = f"<output>\n{content}\n</output>", True
            if mergeable and (made or role == "user"):
                shaped[-1]["content"] += f"\n\n{content}"
            else:
                shaped.append({"role": "user" if made else role, "content": content, **extras})
            mergeable = made
        return shaped

    def _defuse(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.model.vocabulary.defuse(value)
        if isinstance(value, dict):
            return {self._defuse(key): self._defuse(item) for key, item in value.items()}
        return [self._defuse(item) for item in value] if isinstance(value, list) else value


def find_dialect(
    model: ChatModel, tools: Sequence[ToolSchema], tool_format: str, variables: Mapping[str, Any]
) -> Dialect:
    plain = Dialect(model, variables)
    system_role = "Probe-system." in _try(plain, [Message("system", "Probe-system."), QUESTION])
    native = _native_syntax(plain)
    unfenced = [tool.name for tool in tools if tool.name not in FENCED_TOOLS]
    if tool_format == "fenced" and unfenced:
        raise InvalidInput(f"the fenced tool format cannot call {', '.join(unfenced)}")
    if tool_format == "auto":
        tool_format = native or ("hermes" if unfenced else "fenced")
    return replace(
        plain,
        syntax=SYNTAXES[tool_format],
        native_tools=tool_format == native,
        system_role=system_role,
    )


def _native_syntax(dialect: Dialect) -> str | None:
    """The syntax that reads back the call that the template writes, if it shows tools at all."""
    result = Message("tool", "Probe-result.", tool_call_id=PROBE_CALL.id)
    before = _try(dialect, [QUESTION], [PROBE_TOOL])
    after = _try(
        dialect, [QUESTION, Message("assistant", tool_calls=(PROBE_CALL,)), result], [PROBE_TOOL]
    )
    if PROBE_TOOL.description not in before or result.content not in after:
        return None
    written = after[len(os.path.commonprefix([before, after])) - 1 :].lstrip()
    for syntax in SYNTAXES.values():
        calls = syntax.parse(written, {"probe": PROBE_TOOL})[1]
        if [(call.name, call.arguments) for call in calls] == [("probe", PROBE_CALL.arguments)]:
            return syntax.name
    return None


def _try(dialect: Dialect, messages: Sequence[Message], tools: Sequence[ToolSchema] = ()) -> str:
    try:
        return dialect.render(messages, tools)
    except TemplateError:
        return ""


def _with_system(messages: Sequence[Message], addition: str) -> list[Message]:
    if messages and messages[0].role == "system":
        return [Message("system", f"{messages[0].content}\n\n{addition}".strip()), *messages[1:]]
    return [Message("system", addition), *messages]


def _as_call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}
