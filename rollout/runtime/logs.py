"""Logs whose lines name the run and the episode that they are about."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

from rollout.records.settings.operations import LogSettings

subject: ContextVar[tuple[str, int] | None] = ContextVar("subject", default=None)
"""The run's name and the episode's id, in the tasks of an episode."""


def configure_logging(settings: LogSettings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if settings.log_format == "json" else _Text())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for package in ("rollout", "sandboxes"):  # libraries' debug lines can hold secrets
        logging.getLogger(package).setLevel(settings.log_level.upper())


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        about = subject.get()
        return (f"episode {about[1]}: " if about else "") + super().format(record)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if about := subject.get():
            line |= {"run": about[0], "episode_id": str(about[1])}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)
