"""The `metric` grader, and the rewards of experiments."""

import csv
import io
import math
from contextlib import suppress

import numpy as np

from rollout.records.episode import Grade
from rollout.records.metric import MetricGrader

MAX_BYTES = 64 << 20

ERROR, NOTHING_TO_SCORE, NO_MEDAL, MEDAL, GOLD = -1.0, -0.6, -0.4, 1.0, 2.0
TREND = 0.2


class InvalidSubmission(Exception):
    """Its text is shown to the policy, so it says nothing of the labels but their ids."""


def grade_metric(grader: MetricGrader, content: bytes | None) -> Grade:
    try:
        score = score_submission(grader, content)
    except InvalidSubmission as problem:
        return Grade(NOTHING_TO_SCORE, str(problem))
    return Grade(reward_of(grader, score), f"{grader.metric}: {score:g}")


def reward_of(grader: MetricGrader, score: float, previous: float | None = None) -> float:
    """The score's medal, and its trend against the previous valid score."""

    def lead(over: float) -> float:
        return (score - over) * grader.direction

    medal = GOLD if lead(grader.gold) >= 0 else MEDAL if lead(grader.bronze) >= 0 else NO_MEDAL
    return medal if previous is None else medal + TREND * float(np.sign(lead(previous)))


def score_submission(grader: MetricGrader, content: bytes | None) -> float:
    given, truth = _predictions(grader, content), list(grader.labels.values())
    if grader.metric == "accuracy":
        return sum(_value(str(a)) == b for a, b in zip(truth, given, strict=True)) / len(truth)
    if any(isinstance(each, str) for each in given):
        raise InvalidSubmission("every prediction must be a finite number")
    labels, predictions = np.array(truth), np.clip(np.array(given), -1e100, 1e100)
    match grader.metric:
        case "rmse":
            return float(np.sqrt(np.mean((predictions - labels) ** 2)))
        case "mae":
            return float(np.mean(np.abs(predictions - labels)))
        case "log-loss":
            likelihoods = np.where(labels == 1, predictions, 1 - predictions)
            return float(-np.mean(np.log(np.clip(likelihoods, 1e-15, 1))))
        case "auc":
            negatives, positives = np.sort(predictions[labels == 0]), predictions[labels == 1]
            beaten = negatives.searchsorted(positives) + negatives.searchsorted(positives, "right")
            return float(beaten.mean() / 2 / len(negatives))


def _predictions(grader: MetricGrader, content: bytes | None) -> list[float | str]:
    """In the order of the labels."""
    if content is None or len(content) > MAX_BYTES:
        raise InvalidSubmission(f"there is no {grader.submission} of at most {MAX_BYTES >> 20} MB")
    try:
        text = io.StringIO(content.decode("utf-8-sig"), newline="")
        rows = [row for row in csv.reader(text) if "".join(row).strip()][1:]
    except (ValueError, csv.Error) as error:
        raise InvalidSubmission(f"{grader.submission} is not CSV in UTF-8: {error}") from None
    if any(len(row) != 2 for row in rows):
        raise InvalidSubmission("each row must have two columns: an id and a prediction")
    given = {name.strip(): value for name, value in rows}
    if len(rows) != len(grader.labels) or given.keys() != grader.labels.keys():
        raise InvalidSubmission(
            f"it must have a header, then one row for each of the {len(grader.labels)} test ids"
        )
    return [_value(given[name]) for name in grader.labels]


def _value(text: str) -> float | str:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    return text.strip()
