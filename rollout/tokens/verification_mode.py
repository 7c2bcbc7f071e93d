"""Verification mode: the template variable `verification` adds a line to the system message.

A template that knows the variable may refuse a conversation with no system message, as the
renderer's probes are. So the variable is applied to the opening of a segment alone.
"""

from collections.abc import Sequence
from dataclasses import replace

from rollout.records.message import Message, ToolSchema
from rollout.tokens.dialect import Dialect
from rollout.tokens.template import TemplateError

VARIABLE = "verification"
LINE = "\n\nVerification protocol: enabled"


def require_system(messages: Sequence[Message]) -> None:
    if not (messages and messages[0].role == "system" and messages[0].content.strip()):
        raise TemplateError("verification mode needs a system message that is not blank")


def render_verifying(
    dialect: Dialect, messages: Sequence[Message], tools: Sequence[ToolSchema]
) -> str:
    require_system(messages)
    if VARIABLE in dialect.model.template.source:
        variables = {**dialect.variables, VARIABLE: True}
        return replace(dialect, variables=variables).render(messages, tools)
    return dialect.render([Message("system", messages[0].content + LINE), *messages[1:]], tools)
