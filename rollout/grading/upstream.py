"""The log parsers of SWE-bench and SWE-rebench-V2. This runs in a process apart."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

from rollout.records.errors import InvalidInput
from rollout.tasks.swe_rebench import without_timing

SWEBENCH, REBENCH = PREFIXES = ("swebench/", "swe-rebench/")


def why_missing(name: str, checkout: Path | None) -> str | None:
    try:
        _find(name, checkout)
    except InvalidInput as error:
        return str(error)
    return None


def parse(name: str, checkout: Path | None, log: str, id: str, version: str) -> dict[str, str]:
    parser = _find(name, checkout)
    if name.startswith(REBENCH):
        return {without_timing(test): status for test, status in parser(log).items()}
    from swebench.harness.grading import SUITE_RAN

    statuses = parser(log, SimpleNamespace(instance_id=id, version=version))
    # Some runners name only the tests that fail.
    return statuses or ({"the suite": "PASSED"} if SUITE_RAN.search(log) else {})


def _find(name: str, checkout: Path | None) -> Callable[..., dict[str, str]]:
    try:
        if name.startswith(SWEBENCH):
            from swebench.harness.log_parsers import PARSER_REGISTRY as parsers
        elif checkout:
            if (folder := str(checkout.expanduser())) not in sys.path:
                sys.path.append(folder)
            module = importlib.import_module("lib.agent.log_parsers")
            parsers = {key: value for key, value in vars(module).items() if key.startswith("parse")}
            parsers |= module.NAME_TO_PARSER
        else:
            raise ImportError("the setting is empty")
    except ImportError as error:
        remedy = (
            "install the `swebench` extra"
            if name.startswith(SWEBENCH)
            else "set --swe-rebench-checkout to a clone of SWE-rebench/SWE-rebench-V2"
        )
        raise InvalidInput(f"for the log parser '{name}', {remedy} ({error})") from None
    if not (parser := parsers.get(name.partition("/")[2])):
        raise InvalidInput(f"there is no log parser '{name}'")
    found: Callable[..., dict[str, str]] = parser
    return found
