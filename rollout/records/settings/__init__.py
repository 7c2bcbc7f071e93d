"""What an operator decides. Each setting is a flag, a `ROLLOUT_*` variable and a TOML key."""

from rollout.records.settings.audit import AuditSettings
from rollout.records.settings.chat import ChatApiSettings
from rollout.records.settings.engine import EngineSettings
from rollout.records.settings.grading import GradingSettings
from rollout.records.settings.operations import OperationsSettings
from rollout.records.settings.permits import PermitSettings
from rollout.records.settings.sandbox import SandboxSettings
from rollout.records.settings.service import StoreSettings, WorkerSettings
from rollout.records.settings.tools import ToolSettings
from rollout.records.settings.training import TrainingSettings


class Settings(
    AuditSettings,
    GradingSettings,
    OperationsSettings,
    PermitSettings,
    ToolSettings,
    TrainingSettings,
    WorkerSettings,
    StoreSettings,
    SandboxSettings,
    ChatApiSettings,
    EngineSettings,
):
    """All that a service is started with. No request can change any of it."""
