"""The `answer` grader."""

import re
from decimal import Decimal

from rollout.records.episode import Grade
from rollout.records.graders import AnswerGrader

MARKED = re.compile(
    r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}|<answer>([^<]*)</answer>"
    r"|^####(.+)|answer(?: is\b|\**:)(.+)",
    re.I | re.M,
)
NUMBER = re.compile(r"[-+]?(\d{1,3}(,\d{3})+|\d+)(\.\d+)?")


def grade_answer(grader: AnswerGrader, reply: str) -> Grade:
    """Compare the reply's last marked answer, or else all of it, with the expected one."""
    marked = ["".join(groups) for groups in MARKED.findall(reply)]
    given = marked[-1] if marked else reply
    if marked and MARKED.search(given):  # as in "The answer is \boxed{4}"
        return grade_answer(grader, given)
    return Grade(float(_normal(given) == _normal(grader.answer)), f"the answer given: {given}")


def _normal(answer: str) -> str | Decimal:
    text = " ".join(answer.casefold().split()).lstrip(" :*`$\"'").rstrip(" .*`$\"'")
    return Decimal(text.replace(",", "")) if NUMBER.fullmatch(text) else text
