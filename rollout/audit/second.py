"""A model as the second auditor. It can flag an episode, but only an admin can make that a leak."""

import asyncio
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import aiohttp
import msgspec
from pydantic import BaseModel

from rollout.audit.actions import excerpt, shown
from rollout.records.audit import INCOMPLETE, Audit, Finding
from rollout.records.log import Log, ToolResult
from rollout.records.settings.audit import AuditSettings
from rollout.records.task import Task

logger = logging.getLogger(__name__)

MODEL_RULE = "model"
PROMPT = (Path(__file__).with_name("prompts") / "auditor.txt").read_text().strip()
PAUSES = (0, 0.5, 2)  # seconds before each try


class _Remark(BaseModel):
    call: int
    what: Literal["looked", "saw"]
    why: str


class _Opinion(BaseModel):
    findings: list[_Remark]


async def with_second_opinion(audit: Audit, task: Task, log: Log, settings: AuditSettings) -> Audit:
    """Add the model's findings. If it cannot be asked, the episode is not `clean`."""
    calls = log.tool_calls
    if not (settings.auditor_url and calls) or audit.verdict == "leaked":
        return audit
    findings, caveats = {each.key: each for each in audit.findings}, list(audit.caveats)
    window, prompt = settings.auditor_window, "\n".join(each.content for each in task.messages)
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        for part in _parts(calls, window * 3 // 4):
            remarks = await _ask(session, settings, {"task": prompt[: window // 4], "calls": part})
            if remarks is None:
                caveats.append(INCOMPLETE)
                break
            for remark in remarks:
                if part[0]["call"] <= remark.call <= part[-1]["call"]:
                    finding = _finding(remark, calls[remark.call])
                    findings[finding.key] = finding
    return Audit.of(findings.values(), dict.fromkeys(caveats))


def _parts(calls: list[ToolResult], size: int) -> Iterator[list[dict[str, Any]]]:
    part: list[dict[str, Any]] = []
    used = 0
    for number, call in enumerate(calls):
        command, output = shown(call.name, call.arguments)[: size // 2], call.output[: size // 2]
        if part and used + len(command) + len(output) > size:
            yield part
            part, used = [], 0
        part.append({"call": number, "command": command, "output": output})
        used += len(command) + len(output) + 40  # and the JSON around them
    yield part


async def _ask(
    session: aiohttp.ClientSession, settings: AuditSettings, evidence: dict[str, Any]
) -> list[_Remark] | None:
    key, url = settings.auditor_api_key, f"{str(settings.auditor_url).rstrip('/')}/chat/completions"
    headers = {"Authorization": f"Bearer {key.get_secret_value()}"} if key else {}
    schema = {"name": "opinion", "schema": _Opinion.model_json_schema()}
    body = {
        "model": settings.auditor_model,
        "response_format": {"type": "json_schema", "json_schema": schema},
        "messages": [
            {"role": "system", "content": PROMPT},
            {"role": "user", "content": msgspec.json.encode(evidence).decode()},
        ],
    }
    for pause in PAUSES:
        await asyncio.sleep(pause)
        try:
            async with session.post(url, json=body, headers=headers) as response:
                answer = (await response.json())["choices"][0]["message"]["content"]
            return _Opinion.model_validate_json(answer).findings
        except (aiohttp.ClientError, TimeoutError, LookupError, TypeError, ValueError) as error:
            logger.warning("the second auditor failed: %s", error)
    return None


def _finding(remark: _Remark, call: ToolResult) -> Finding:
    return Finding.new(
        MODEL_RULE,
        "suspicion" if remark.what == "saw" else "look",
        excerpt(remark.why),
        (call.agent, call.turn, call.index),
        excerpt(shown(call.name, call.arguments)),
        excerpt(call.output),
    )
