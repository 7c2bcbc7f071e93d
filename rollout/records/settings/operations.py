"""Logs, draining, Ray and retention."""

from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from rollout.records.validation import Strict


class LogSettings(Strict):
    log_format: Literal["text", "json"] = "text"
    """With `json`, each line is an object that names its run and episode."""
    log_level: Literal["debug", "info", "warning", "error"] = "warning"
    """At `info`, each episode's end and each takeover has a line."""


class FleetSettings(Strict):
    ray_address: str | None = None
    """Run workers as actors on the Ray cluster that this machine is a node of: `auto` finds it."""
    min_workers: NonNegativeInt = 1
    """The fewest Ray workers, however short the queue."""
    max_workers: PositiveInt = 8
    """The most Ray workers, however long the queue."""
    worker_cpus: PositiveFloat = 1
    """The CPUs that Ray reserves for each worker."""
    worker_idle_seconds: NonNegativeFloat = 120
    """How long a Ray worker has nothing to play before it is let go."""


class OperationsSettings(LogSettings, FleetSettings):
    drain_seconds: NonNegativeFloat = 10
    """How long a worker that is told to stop plays on before it hands its episodes over."""
    rewind_horizon: NonNegativeInt | None = None
    """Drop the token arrays of groups that were acknowledged more than this many steps ago."""
