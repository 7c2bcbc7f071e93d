"""The ways that models write tool calls. What is almost a call becomes a call with an error."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from rollout.records.message import ToolCall, ToolSchema, as_function

Tools = Mapping[str, ToolSchema]
Parsed = tuple[str, list[ToolCall]]  # the text before the first call, and the calls

OPEN, CLOSE = "<tool_call>", "</tool_call>"
FENCED_TOOLS = {"bash": "command", "python": "code"}
FENCE = re.compile(r"^[ \t]*(`{3,})(\w*)[^\n`]*\n(.*?)\n?[ \t]*\1[ \t]*$", re.M | re.S)
FUNCTION = re.compile(r"\s*<function=([^>\n]*)>(.*)</function>\s*", re.S)
PARAMETER = re.compile(r"<parameter=([^>\n]*)>\n?(.*?)\n?</parameter>", re.S)
GLM_ARGUMENT = re.compile(r"<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>", re.S)


@dataclass(frozen=True, slots=True)
class Syntax:
    name: str
    parse: Callable[[str, Tools], Parsed]
    write: Callable[[ToolCall], str]

    def instructions(self, tools: Sequence[ToolSchema]) -> str:
        """Teaches the syntax and the tools to a model whose template does not."""
        if self.name == "fenced":
            return _prompt("fenced").format(languages=" or ".join(tool.name for tool in tools))
        schemas = "\n".join(json.dumps(as_function(tool)["function"]) for tool in tools)
        example = self.write(ToolCall("tool_name", {"argument_name": "value"}))
        return _prompt("tools").format(schemas=schemas, example=example)


def _prompt(name: str) -> str:
    return (Path(__file__).with_name("prompts") / f"{name}.txt").read_text().strip()


def _parse_hermes(text: str, _: Tools) -> Parsed:
    content, opened, rest = text.partition(OPEN)
    calls = []
    while opened:
        call, rest = _json_call(rest)
        calls.append(call)
        _skipped, opened, rest = rest.partition(OPEN)
    return content, calls


def _parse_llama(text: str, _: Tools) -> Parsed:
    body = text.strip().removeprefix("<|python_tag|>")
    is_call = re.match(r'\s*\{\s*("type"\s*:\s*"function"\s*,\s*)?"name"\s*:', body)
    return ("", [_json_call(body)[0]]) if is_call else (text, [])


def _json_call(text: str) -> tuple[ToolCall, str]:
    """Read one JSON call from the start of `text`, and return what follows it."""
    text, name = text.lstrip(), ""
    try:
        value, end = json.JSONDecoder().raw_decode(text)
        text = text[end:]
        value = orjson.loads(orjson.dumps(value))  # refuses what could not be stored
        if not isinstance(value, dict) or not isinstance(value.get("name"), str):
            raise ValueError('a call is an object with "name" and "arguments"')
        name, arguments = value["name"], value.get("arguments", value.get("parameters", {}))
        if isinstance(arguments, str):
            arguments = orjson.loads(arguments)
        if not isinstance(arguments, dict):
            raise ValueError("the arguments must be a JSON object")
    except (ValueError, TypeError, RecursionError) as error:
        return ToolCall(name, error=f"the tool call is not valid: {error}"), text
    return ToolCall(name, arguments), text


def _tagged(read: Callable[[str, Tools], ToolCall]) -> Callable[[str, Tools], Parsed]:
    def parse(text: str, tools: Tools) -> Parsed:
        content, opened, rest = text.partition(OPEN)
        calls = []
        while opened:
            body, closed, rest = rest.partition(CLOSE)
            unclosed = ToolCall("", error=f"the tool call does not end with {CLOSE}")
            calls.append(read(body, tools) if closed else unclosed)
            _, opened, rest = rest.partition(OPEN)
        return content, calls

    return parse


def _read_qwen(body: str, tools: Tools) -> ToolCall:
    if not (function := FUNCTION.fullmatch(body)):
        return ToolCall("", error="a tool call holds one <function=NAME>...</function> block")
    return _typed_call(function[1], PARAMETER.findall(function[2]), tools)


def _read_glm(body: str, tools: Tools) -> ToolCall:
    return _typed_call(body.partition("<arg_key>")[0].strip(), GLM_ARGUMENT.findall(body), tools)


def _typed_call(name: str, pairs: list[tuple[str, str]], tools: Tools) -> ToolCall:
    """These syntaxes write strings bare and all else as JSON, so the schema tells them apart."""
    properties = tools[name].parameters.get("properties", {}) if name in tools else {}
    arguments: dict[str, Any] = dict(pairs)
    for key, text in pairs:
        schema = properties.get(key, {"type": "string"})
        if not any("string" in each.get("type", "") for each in schema.get("anyOf", [schema])):
            with suppress(ValueError, TypeError):  # the tool's own check names the problem
                arguments[key] = orjson.loads(orjson.dumps(orjson.loads(text)))
    return ToolCall(name, arguments)


def _parse_fenced(text: str, tools: Tools) -> Parsed:
    calls, start = [], len(text)
    for fence in FENCE.finditer(text):
        name = {"sh": "bash", "shell": "bash", "py": "python"}.get(fence[2], fence[2])
        if name in tools and name in FENCED_TOOLS:
            calls.append(ToolCall(name, {FENCED_TOOLS[name]: fence[3]}))
            start = min(start, fence.start())
    return text[:start], calls


def _bare(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _write_hermes(call: ToolCall) -> str:
    return f"{OPEN}\n{_bare({'name': call.name, 'arguments': call.arguments})}\n{CLOSE}"


def _write_llama(call: ToolCall) -> str:
    return _bare({"name": call.name, "parameters": call.arguments})


def _write_qwen(call: ToolCall) -> str:
    pairs = (f"<parameter={k}>\n{_bare(v)}\n</parameter>\n" for k, v in call.arguments.items())
    return f"{OPEN}\n<function={call.name}>\n{''.join(pairs)}</function>\n{CLOSE}"


def _write_glm(call: ToolCall) -> str:
    pair = "<arg_key>{}</arg_key>\n<arg_value>{}</arg_value>\n"
    pairs = (pair.format(key, _bare(value)) for key, value in call.arguments.items())
    return f"{OPEN}{call.name}\n{''.join(pairs)}{CLOSE}"


def _write_fenced(call: ToolCall) -> str:
    return f"```{call.name}\n{call.arguments.get(FENCED_TOOLS.get(call.name, ''), '')}\n```"


SYNTAXES = {
    syntax.name: syntax
    for syntax in (
        Syntax("hermes", _parse_hermes, _write_hermes),
        Syntax("qwen-xml", _tagged(_read_qwen), _write_qwen),
        Syntax("glm", _tagged(_read_glm), _write_glm),
        Syntax("llama", _parse_llama, _write_llama),
        Syntax("fenced", _parse_fenced, _write_fenced),
    )
}
