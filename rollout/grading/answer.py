"""The `answer` grader."""

import re
from contextlib import suppress
from decimal import Decimal

from rollout.grading.apart import Apart
from rollout.records.episode import Grade
from rollout.records.output_graders import AnswerGrader

BOX = re.compile(r"\\boxed\s*\{")
MARK = re.compile(r"<answer>|^####(?!#)|answer(?: is\b|\**:)", re.I | re.M)
BRACE = re.compile(r"\\.|[{}]")
NUMBER = re.compile(r"[-+]?(\d{1,3}(,\d{3})+|\d+)(\.\d+)?")
# A digit or an operator, and no word: "Apollo 11" is not equal to 11.
MATHEMATICS = re.compile(r"[\d\\^=+]")
WORD = re.compile(r"(?<![\\{a-z])[a-z]{3,}(?![a-z(}])", re.I)
DELIMITER = re.compile(r"\$|\\[(\[]")
MAX_ALGEBRA = 2000  # characters
ALGEBRA_SECONDS = 60  # the library has shorter limits of its own, which a huge power can outlast


async def grade_answer(grader: AnswerGrader, reply: str, apart: Apart) -> Grade:
    """Compare the reply's last marked answer, or else all of it, with the expected ones."""
    given = final_answer(reply)
    accepted = [grader.answer] if isinstance(grader.answer, str) else grader.answer
    right = _normal(given) in map(_normal, accepted)
    if not right and (formulas := [each for each in accepted if _takes_algebra(each, given)]):
        with suppress(TimeoutError):
            right = await apart.call(_equivalent, formulas, given, seconds=ALGEBRA_SECONDS)
    return Grade(float(right), f"the answer given: {given[-MAX_ALGEBRA:]}")


def final_answer(reply: str) -> str:
    """What the last box holds, or what follows the last other mark, or else the whole reply."""
    if not (marks := list(BOX.finditer(reply)) or list(MARK.finditer(reply))):
        return reply
    mark, rest = marks[-1][0], reply[marks[-1].end() :]
    if mark.endswith("{"):
        depth = 1
        for brace in BRACE.finditer(rest):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if not depth:
                return rest[: brace.start()]
    if mark.startswith("<"):
        return rest.partition("</")[0]
    return rest.lstrip(" :*\n").partition("\n")[0]


def _normal(answer: str) -> str | Decimal:
    text = " ".join(answer.casefold().split()).lstrip(" :*`$\"'").rstrip(" .*`$\"'")
    return Decimal(text.replace(",", "")) if NUMBER.fullmatch(text) else text


def _takes_algebra(expected: str, given: str) -> bool:
    plain = isinstance(_normal(expected), Decimal) and isinstance(_normal(given), Decimal)
    formula = MATHEMATICS.search(expected) and ("\\" in expected or not WORD.search(expected))
    return bool(formula and given.strip() and not plain)


def _equivalent(formulas: list[str], given: str) -> bool:
    from math_verify import parse, verify

    prose = WORD.search(given) or DELIMITER.search(given)
    found = parse(given[-MAX_ALGEBRA:] if prose else f"${given[-MAX_ALGEBRA:]}$")
    return any(verify(parse(f"${formula.strip('$')}$"), found) for formula in formulas)
