"""The `metric` grader: predictions scored against private labels, as in a competition."""

from typing import Literal, Self

from pydantic import Field, FiniteFloat, model_validator

from rollout.records.validation import Strict
from sandboxes.spec import FilePath

Metric = Literal["accuracy", "auc", "rmse", "mae", "log-loss"]


class MetricGrader(Strict):
    kind: Literal["metric"]
    metric: Metric
    submission: FilePath = "submission.csv"
    """A CSV file with a header, an id in its first column and a prediction in its second."""
    labels: dict[str, FiniteFloat | str] = Field(min_length=1)
    """The true value for each id."""
    bronze: FiniteFloat
    """The score that earns a medal. Silver earns the same reward, and so has no threshold."""
    gold: FiniteFloat

    @property
    def direction(self) -> int:
        """1 if a higher score is better, and otherwise -1."""
        return 1 if self.metric in ("accuracy", "auc") else -1

    @model_validator(mode="after")
    def _scorable(self) -> Self:
        values = set(self.labels.values())
        if (self.gold - self.bronze) * self.direction < 0:
            raise ValueError(f"for {self.metric}, this gold is easier than this bronze")
        if self.metric in ("auc", "log-loss") and values != {0, 1}:
            raise ValueError(f"{self.metric} needs labels of 0 and of 1, and no others")
        if self.metric != "accuracy" and any(isinstance(each, str) for each in values):
            raise ValueError(f"{self.metric} needs labels that are numbers")
        return self
