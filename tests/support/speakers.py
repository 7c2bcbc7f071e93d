"""The official clients, each keeping a conversation as its documentation says to."""

import json
from dataclasses import dataclass

import anthropic
import openai

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
FUNCTION = {"name": "bash", "description": "Run a command.", "parameters": SCHEMA}
CHAT_TOOLS = [{"type": "function", "function": FUNCTION}]
SYSTEM = "Be brief."


@dataclass
class Heard:
    text: str
    reasoning: str
    calls: list  # of (id, name, arguments)
    usage: tuple
    cut: bool


class Chat:
    errors = openai

    def __init__(self, session, stream=False, **options):
        options = {"base_url": session.openai_url, "api_key": session.api_key} | options
        self.client, self.stream = openai.OpenAI(max_retries=0, **options), stream
        self.history = [{"role": "system", "content": SYSTEM}]

    def say(self, content):
        self.history.append({"role": "user", "content": content})

    def report(self, id, output):
        self.history.append({"role": "tool", "tool_call_id": id, "content": output})

    def listen(self, limit=1000, **options):
        options |= {
            "model": "m",
            "messages": self.history,
            "tools": CHAT_TOOLS,
            "max_tokens": limit,
        }
        if self.stream:
            with self.client.chat.completions.stream(**options) as stream:
                stream.until_done()
                completion = stream.current_completion_snapshot
        else:
            completion = self.client.chat.completions.create(**options)
        (choice,), usage = completion.choices, completion.usage
        message = choice.message
        self.history.append(message.model_dump(exclude_none=True))
        return Heard(
            message.content or "",
            getattr(message, "reasoning_content", ""),
            [
                (c.id, c.function.name, json.loads(c.function.arguments))
                for c in message.tool_calls or ()
            ],
            (usage.prompt_tokens, usage.completion_tokens),
            choice.finish_reason == "length",
        )


class Responses(Chat):
    def report(self, id, output):
        self.history.append({"type": "function_call_output", "call_id": id, "output": output})

    def listen(self, limit=1000, **options):
        tools = [{"type": "function", **FUNCTION}]
        options |= {"model": "m", "input": self.history, "tools": tools, "max_output_tokens": limit}
        if self.stream:
            with self.client.responses.stream(**options) as stream:
                response = list(stream)[-1].response
        else:
            response = self.client.responses.create(**options)
        self.history += [item.model_dump(exclude_none=True) for item in response.output]
        thoughts = [item for item in response.output if item.type == "reasoning"]
        calls = [item for item in response.output if item.type == "function_call"]
        return Heard(
            response.output_text,
            "".join(part.text for item in thoughts for part in item.content),
            [(call.call_id, call.name, json.loads(call.arguments)) for call in calls],
            (response.usage.input_tokens, response.usage.output_tokens),
            response.status == "incomplete",
        )


class Messages(Chat):
    errors = anthropic

    def __init__(self, session, stream=False, **options):
        options = {"base_url": session.anthropic_url, "api_key": session.api_key} | options
        self.client, self.stream = anthropic.Anthropic(max_retries=0, **options), stream
        self.history = []

    def report(self, id, output):
        self.say([{"type": "tool_result", "tool_use_id": id, "content": output}])

    def listen(self, limit=1000, **options):
        tools = [{"name": "bash", "description": FUNCTION["description"], "input_schema": SCHEMA}]
        options |= {"model": "m", "system": SYSTEM, "messages": self.history, "tools": tools}
        if self.stream:
            with self.client.messages.stream(max_tokens=limit, **options) as stream:
                message = stream.get_final_message()
        else:
            message = self.client.messages.create(max_tokens=limit, **options)
        blocks = message.content
        self.history.append({"role": "assistant", "content": blocks})
        return Heard(
            "".join(block.text for block in blocks if block.type == "text"),
            "".join(block.thinking for block in blocks if block.type == "thinking"),
            [(block.id, block.name, block.input) for block in blocks if block.type == "tool_use"],
            (message.usage.input_tokens, message.usage.output_tokens),
            message.stop_reason == "max_tokens",
        )


SPEAKERS = [Chat, Responses, Messages]
