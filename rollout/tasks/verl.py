"""verl's rows. The answer is also in `extra_info`, so nothing else of that is kept."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from rollout.records.literals import decoded
from rollout.tasks.row import Fields, Row, Unsupported

# verl scores these by running code against the cases in `ground_truth`.
CODE_SOURCES = {"apps", "codecontests", "codeforces", "taco"}


class Message(Row):
    role: str
    content: str


class RewardModel(Row):
    style: str = "rule"
    ground_truth: str | list[str] | dict[str, Any] | None = None


class ExtraInfo(Row):
    index: str | None = None


class Sample(Row):
    prompt: Annotated[list[Message], BeforeValidator(decoded)]
    data_source: str
    reward_model: Annotated[RewardModel, BeforeValidator(decoded)]
    extra_info: Annotated[ExtraInfo, BeforeValidator(decoded)] = ExtraInfo()


def convert(row: Sample) -> Fields:
    truth = row.reward_model.ground_truth
    answer = truth.get("target") if isinstance(truth, dict) else truth
    if not answer or row.reward_model.style == "model" or row.data_source in CODE_SOURCES:
        raise Unsupported(f"the reward of '{row.data_source}' is not a comparison of answers")
    return {
        "prompt": [message.model_dump() for message in row.prompt],
        "grader": {"kind": "answer", "answer": answer},
        "metadata": {"format": "verl", "domain": row.data_source, "index": row.extra_info.index},
    }
