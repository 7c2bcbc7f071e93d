"""SWE-rebench-V2."""

import re

DURATION = r"\d+(?:\.\d+)?"
TIMING = re.compile(
    rf"\s+in\s+{DURATION}\s+m?sec\b|\s*[\[(]\s*{DURATION}\s*m?s\s*[\])]\s*$", re.IGNORECASE
)


def without_timing(test: str) -> str:
    """Some runners put a test's duration in its name."""
    return TIMING.sub("", test).strip()
