"""What trainers may load, and the teachers that runs may name."""

from pathlib import Path

from pydantic import SecretStr

from rollout.records.settings.engine import EngineUrls
from rollout.records.validation import Strict


class TeacherSettings(Strict):
    model: str
    """A name on the Hugging Face Hub, or a folder."""
    engine: EngineUrls | None = None
    """The URLs of its vLLM servers. Without any, transformers runs it in this process."""
    engine_api_key: SecretStr | None = None
    """The value of their --api-key."""


class TrainingSettings(Strict):
    checkpoint_roots: list[Path] = []
    """The folders that trainers may publish from. By default, `checkpoints` in the home folder."""
    teachers: dict[str, TeacherSettings] = {}
    """Models that score the policy's tokens for distillation, by the name that tasks use."""
