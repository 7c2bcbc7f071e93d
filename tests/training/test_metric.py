import math

import pytest
from pydantic import ValidationError

from rollout.grading.metric import InvalidSubmission, score_submission
from rollout.records.metric import MetricGrader

LABELS = {"a": 1, "b": 0, "c": 1, "d": 0}


def grader(metric, labels=LABELS, gold=0.5):
    return MetricGrader(kind="metric", metric=metric, labels=labels, bronze=0.5, gold=gold)


@pytest.mark.parametrize(
    ("metric", "score"),
    [
        ("accuracy", 0.5),
        ("mae", 0.25),
        ("rmse", 0.125**0.5),
        ("auc", 0.875),
        ("log-loss", math.log(2) / 2),
    ],
)
def test_scores_whatever_the_order_of_rows_and_however_the_file_was_saved(metric, score):
    clean, saved = (
        b"id,y\na,1\nb,0.5\nc,0.5\nd,0\n",
        b'\xef\xbb\xbfid,y\r\nd, 0.0\r\n"c",.5\r\nb,0.5\r\na,1\r\n\r\n',
    )
    assert score_submission(grader(metric), clean) == pytest.approx(score)
    assert score_submission(grader(metric), saved) == pytest.approx(score)


@pytest.mark.parametrize(
    "content",
    [
        None,
        b"",
        b"\xff",
        b"id,y\na,1\n",
        b"id,y\na,1\na,0\nb,0\nc,1\nd,0",
        b"id,y\na,nan\nb,0\nc,1\nd,0",
    ],
)
def test_a_submission_must_predict_each_id_once(content):
    with pytest.raises(InvalidSubmission):
        score_submission(grader("rmse"), content)


@pytest.mark.parametrize(
    "fields", [("rmse", {"a": "cat"}), ("auc", {"a": 1}), ("rmse", LABELS, 0.9)]
)
def test_a_grader_that_could_not_score_is_refused(fields):
    with pytest.raises(ValidationError):
        grader(*fields)
