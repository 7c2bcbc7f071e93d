"""Turns new messages into the tokens that follow a reply, and a reply's tokens into a message.

The tokens between two replies are found by rendering the new messages after a short stand-in
history and cutting at the stand-in's stop token, so their cost does not grow with the history.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import structs

from rollout.records.log import Tokens, Turn
from rollout.records.message import Message, ToolCall, ToolSchema
from rollout.tokens.dialect import PROBE_CALL, QUESTION, find_dialect
from rollout.tokens.model import ChatModel
from rollout.tokens.template import TemplateError
from rollout.tokens.verification_mode import VARIABLE, render_verifying
from rollout.tokens.vocabulary import alternatives

MARK = "Stand-in-reply"
THINK, END_THINK = "<think>", "</think>"


class Renderer:
    """Raises `TemplateError` at once for a template whose conversations it cannot extend."""

    def __init__(
        self,
        model: ChatModel,
        tools: Sequence[ToolSchema] = (),
        tool_format: str = "auto",
        variables: Mapping[str, Any] | None = None,
    ) -> None:
        self.tools = tools
        variables = dict(variables or {})
        self._verifies = variables.pop(VARIABLE, False)
        self.dialect = find_dialect(model, tools, tool_format, variables)
        self._vocabulary = vocabulary = model.vocabulary
        self._by_name = {tool.name: tool for tool in tools}

        answered = [QUESTION, Message("assistant", MARK)]
        after = self.dialect.render([*answered, QUESTION]).partition(MARK)[2]
        if not (ending := vocabulary.control.search(after.partition(QUESTION.content)[0])):
            raise TemplateError("the chat template does not end a reply with a control token")
        self.stop_ids = sorted(model.eos_ids | {vocabulary.control_ids[ending[0]]})
        self._stop = alternatives(
            t for t, id in vocabulary.control_ids.items() if id in self.stop_ids
        )
        # GLM has no closing token: its replies stop at the token that opens the next message.
        self._closes = ending[0] in self.dialect.render(answered, prompt=False).partition(MARK)[2]
        self._thinks_first = self.dialect.render([QUESTION]).rstrip().endswith(THINK)
        self._check()

    def opening(self, messages: Sequence[Message]) -> Tokens:
        """The context of a segment's first turn."""
        if self._verifies:
            return self._vocabulary.encode(render_verifying(self.dialect, messages, self.tools))
        return self._vocabulary.encode(self.dialect.render(messages, self.tools))

    def continuation(self, turn: Turn, messages: Sequence[Message]) -> Tokens:
        """The context that follows `turn`. It begins with a closing token if the reply has none."""
        tokens = self._vocabulary.encode(self._bridge(turn.exchange.reply.tool_calls, messages))
        last = turn.sampled[-1] if len(turn.sampled) else None
        closed = last == tokens[0] or (self._closes and last in self.stop_ids)
        return tokens[1:] if closed else tokens

    def parse(self, sampled: Tokens, call_prefix: str) -> Message:
        """Read a reply. Its calls get ids that begin with `call_prefix`."""
        closed = len(sampled) and sampled[-1] in self.stop_ids
        text, reasoning = self._vocabulary.decode(sampled[:-1] if closed else sampled), ""
        if self._thinks_first or text.lstrip().startswith(THINK):
            reasoning, _, text = text.lstrip().removeprefix(THINK).partition(END_THINK)
        calls: list[ToolCall] = []
        if self.tools:
            text, calls = self.dialect.syntax.parse(text, self._by_name)
        named = (structs.replace(call, id=f"{call_prefix}{n}") for n, call in enumerate(calls))
        return Message("assistant", text.strip(), reasoning.strip(), tuple(named))

    def _bridge(self, calls: Sequence[ToolCall], messages: Sequence[Message]) -> str:
        reply = self._stand_in(calls, messages)
        return self._from_stop(self.dialect.render([QUESTION, reply, *messages]))

    def _from_stop(self, rendered: str) -> str:
        mark = rendered.find(MARK)
        if mark < 0 or not (stop := self._stop.search(rendered, mark)):
            raise TemplateError("the chat template does not end a reply with a stop token")
        return rendered[stop.start() :]

    def _check(self) -> None:
        """Compare the stand-in's result with a full render, at several points of a conversation."""
        history = [Message("system", "Be brief."), Message("user", "Begin.")]
        result = Message("tool", "A result.", tool_call_id=PROBE_CALL.id)
        for message in [result, result, QUESTION, result] if self.tools else [QUESTION, QUESTION]:
            calls = (PROBE_CALL,) if message is result else ()
            full = self.dialect.render(
                [*history, self._stand_in(calls, [message]), message], self.tools
            )
            if self._from_stop(full) != self._bridge(calls, [message]):
                raise TemplateError(
                    "the chat template renders a message differently as the history grows, so "
                    "stored tokens cannot be extended; give another with --chat-template FILE"
                )
            history += [
                Message("assistant", "" if calls else "A reply.", tool_calls=calls),
                message,
            ]

    def _stand_in(self, calls: Sequence[ToolCall], following: Sequence[Message]) -> Message:
        if not (following and following[0].role == "tool" and self.dialect.native_tools):
            return Message("assistant", MARK)
        # Some templates name the call in its result.
        marked = (ToolCall(call.name, {"text": MARK}, call.id) for call in calls or [PROBE_CALL])
        return Message("assistant", tool_calls=tuple(marked))
