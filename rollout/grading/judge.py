"""The `judge` grader. A judge that fails is a fault, and never a score."""

import asyncio
import re
from pathlib import Path

import aiohttp
import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rollout.grading.bench import Bench, GraderBroken
from rollout.records.episode import Grade
from rollout.records.errors import Fault, InvalidInput
from rollout.records.output_graders import JudgeGrader
from rollout.records.settings.grading import GradingSettings

PROMPT = Path(__file__).with_name("judge.txt").read_text().strip()
PAUSES = (0, 1, 4, 15)  # seconds before each try
TIMEOUT = aiohttp.ClientTimeout(total=600, connect=30)
PASSING_ERRORS = (408, 409, 429)
TOP_SCORE = 10
OBJECT = re.compile(r'\{\s*"(?:reason|score)".*\}', re.S)


class Ruling(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reason: str
    score: int = Field(json_schema_extra={"enum": list(range(TOP_SCORE + 1))}, ge=0, le=TOP_SCORE)


class Judge:
    def __init__(self, settings: GradingSettings, session: aiohttp.ClientSession) -> None:
        self._settings, self._session = settings, session

    def check(self) -> None:
        if not (self._settings.judge_url and self._settings.judge_model):
            raise InvalidInput("a `judge` grader needs the service's --judge-url and --judge-model")

    async def grade(self, grader: JudgeGrader, bench: Bench) -> Grade:
        self.check()
        case = orjson.dumps(self._case(grader, bench), option=orjson.OPT_INDENT_2).decode()
        for pause in PAUSES:
            await asyncio.sleep(pause)
            try:
                ruling = await self._ask(case)
            except (aiohttp.ClientError, TimeoutError) as error:
                failure: Exception = Fault(f"the judge cannot be reached: {error!r}")
            except (ValidationError, LookupError, TypeError) as error:
                # The work can cause this, so it must not earn the episode another attempt.
                failure = GraderBroken(f"the judge gave no score: {error}")
            else:
                return Grade(ruling.score / TOP_SCORE, ruling.reason)
        raise failure

    def _case(self, grader: JudgeGrader, bench: Bench) -> dict[str, object]:
        room = self._settings.judge_max_chars // (len(grader.deliverables) + 1)

        def shown(text: str) -> str:
            return text if len(text) <= room else f"{text[: room // 2]}[...]{text[-room // 2 :]}"

        contents = {path: bench.work.read(bench.resolve(path)) for path in grader.deliverables}
        files = {
            path: None if content is None else shown(content.decode(errors="replace"))
            for path, content in contents.items()
        }
        return {
            "task": "\n\n".join(message.content for message in bench.task.messages),
            "rubric": grader.rubric,
            "reference": grader.reference,
            "work": {"answer": shown(bench.work.answer), "files": files},
        }

    async def _ask(self, case: str) -> Ruling:
        settings = self._settings
        schema = {"name": "ruling", "strict": True, "schema": Ruling.model_json_schema()}
        request = {
            "model": settings.judge_model,
            "messages": [{"role": "system", "content": PROMPT}, {"role": "user", "content": case}],
            "response_format": {"type": "json_schema", "json_schema": schema},
            "temperature": 0,
        }
        key = settings.judge_api_key
        async with self._session.post(
            f"{(settings.judge_url or '').rstrip('/')}/chat/completions",
            json=request,
            headers={"Authorization": f"Bearer {key.get_secret_value()}"} if key else {},
            timeout=TIMEOUT,
        ) as response:
            if 400 <= response.status < 500 and response.status not in PASSING_ERRORS:
                text = await response.text()
                raise GraderBroken(f"the judge answered {response.status}: {text[:500]}")
            if not response.ok:
                raise aiohttp.ClientError(f"status {response.status}")
            reply = (await response.json())["choices"][0]["message"]["content"] or ""
        found = OBJECT.search(reply.rpartition("</think>")[2])
        return Ruling.model_validate_json(found[0] if found else reply)
