"""How task files are read."""

from pathlib import Path

from pydantic import JsonValue

from rollout.records.validation import Strict


class SkipOptions(Strict):
    skip_unsupported: bool = False
    """Leave out and count the tasks that cannot be graded here, in place of refusing them all."""


class ReadOptions(SkipOptions):
    """The client uses these, and does not send them."""

    split: str | None = None
    """The split of a Hugging Face data set."""
    subset: str | None = None
    """The configuration of a Hugging Face data set."""
    task_fields: dict[str, JsonValue] = {}
    """Fields to set on every task, as JSON, such as `{"grading_hosts": ["host.example"]}`."""
    swe_bench_pro_checkout: Path | None = None
    """A clone of scaleapi/SWE-bench_Pro-os, which holds each instance's test runner."""
