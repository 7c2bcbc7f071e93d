import time

import pytest

from rollout.grading.answer import grade_answer
from rollout.records.output_graders import AnswerGrader


@pytest.mark.parametrize(
    ("expected", "reply", "reward"),
    [
        ("1,800", "So 9 * 200.\n\n**Answer:** $1800.", 1),
        ("18", "She makes 9 * 2 = 18 dollars", 1),
        ("18", "The answer is 18 dollars a day.", 1),
        ("18", "Answer: 18\nNo, wait.\nAnswer: 19", 0),
        ("18", "Answer: 17 or 18", 0),
        ("18", "Answer: 17, 18, 19", 0),
        ("18", "Answer: -18", 0),
        ("18", "", 0),
        (r"\frac{1}{2}", r"It is \boxed{0.5}. I hope that the answer is right.", 1),
        (r"\frac{\sqrt{2}}{2}", r"\boxed{\frac{1}{\sqrt{2}}}", 1),
        ("x^2 - 1", "<answer>(x - 1)(x + 1)</answer>", 1),
        ("x^2 - 1", "<answer>(x - 1)(x - 1)</answer>", 0),
        ("Apollo 11", "Answer: Gemini 11", 0),
        ("tea", "Answer: eat", 0),
        (["NYC", "New York"], "Answer:\nnew york.", 1),
    ],
)
async def test_the_final_answer_is_compared_as_text_or_mathematics(kit, expected, reply, reward):
    grade = await grade_answer(AnswerGrader(kind="answer", answer=expected), reply, kit.apart)
    assert grade.reward == reward


async def test_a_call_that_never_ends_is_stopped_and_the_next_one_works(kit):
    with pytest.raises(TimeoutError):
        await kit.apart.call(time.sleep, 999, seconds=0.1)
    assert await kit.apart.call(abs, -3, seconds=60) == 3
