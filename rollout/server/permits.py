"""Refuses a request that is past a stated limit, or asks for what the operator has not allowed."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from rollout.records.errors import Denied, InvalidInput
from rollout.records.settings.permits import PermitSettings
from rollout.records.task import Task
from sandboxes.seal.hosts import WEB_PORTS, matching

MAX_DEPTH = 64
MAX_VALUES = 1_000_000
MAX_TASKS = 10_000_000


def check_shape(value: object, place: str) -> None:
    """Refuse decoded JSON that later readers would fail on, or spend long over."""
    level, count = [value], 0
    for _ in range(MAX_DEPTH + 1):
        level = [member for each in level for member in _members(each)]
        if (count := count + len(level)) > MAX_VALUES:
            raise InvalidInput(f"{place}: more than {MAX_VALUES:,} values")
        if not level:
            return
    raise InvalidInput(f"{place}: nested more than {MAX_DEPTH} deep")


def _members(value: object) -> Iterable[object]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def check_permitted(task: Task, settings: PermitSettings, place: str) -> None:
    if task.image and not any(fnmatchcase(task.image, each) for each in settings.permitted_images):
        raise Denied(f"{place}: the image {task.image} is not in the server's permitted_images")
    for host in (*task.allowed_hosts, *task.setup_hosts, *task.grading_hosts):
        if settings.permitted_hosts is not None and not covers(settings.permitted_hosts, host):
            raise Denied(f"{place}: {host} is not in the server's permitted_hosts")
    for limit in ("memory_mb", "cpus", "processes"):
        if getattr(task.limits, limit) > (most := getattr(settings, f"permitted_{limit}")):
            raise Denied(f"{place}: 'limits' is over the server's permitted_{limit}, {most}")


def covers(permitted: list[str], wanted: str) -> bool:
    """Whether all that the `wanted` pattern lets a sandbox reach is permitted."""
    name, _, port = wanted.partition(":")
    ports = [int(port)] if port else WEB_PORTS
    return all(matching(permitted, name, each) for each in ports)
