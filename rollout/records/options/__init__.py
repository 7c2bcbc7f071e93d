"""The options of a run. Each is a flag, a `ROLLOUT_*` variable and a TOML key, defined here."""

from rollout.records.options.agent import AgentOptions
from rollout.records.options.audit import AuditOptions
from rollout.records.options.context import ContextOptions, SubagentOptions
from rollout.records.options.harness import HarnessOptions
from rollout.records.options.reading import SkipOptions
from rollout.records.options.sampling import Sampling
from rollout.records.options.schedule import ScheduleOptions


class RunOptions(
    Sampling,
    AgentOptions,
    ContextOptions,
    SubagentOptions,
    HarnessOptions,
    ScheduleOptions,
    AuditOptions,
    SkipOptions,
):
    """All that a run decides for itself. A server's own values are the defaults of its runs."""
