"""GSM8K, and any other rows of a question and its answer."""

from pydantic import AliasChoices, Field, JsonValue

from rollout.tasks.row import Fields, Row

REQUEST = 'End your reply with a line "Answer: ...".'
IDS, DOMAINS = ("id", "task_id", "unique_id"), ("domain", "subject", "category")
COLUMNS = ("answer", *IDS, *DOMAINS)


class Question(Row):
    id: str | None = Field(None, validation_alias=AliasChoices(*IDS))
    question: JsonValue = Field(validation_alias=AliasChoices("question", "problem", "prompt"))
    answer: str | list[str] = Field(validation_alias=AliasChoices("answer", "expected_answer"))
    domain: str | None = Field(None, validation_alias=AliasChoices(*DOMAINS))


def convert(row: Question) -> Fields:
    answer, prompt = row.answer, row.question
    if isinstance(answer, str):  # GSM8K gives the working first
        answer = answer.rpartition("\n####")[2].strip()
    return {
        "id": row.id,
        "prompt": f"{prompt}\n\n{REQUEST}" if prompt and isinstance(prompt, str) else prompt,
        "grader": {"kind": "answer", "answer": answer},
        "metadata": {"domain": row.domain} if row.domain else {},
    }
