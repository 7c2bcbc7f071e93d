"""One version of a policy's weights."""

from dataclasses import dataclass

INITIAL = "default"  # what vLLM calls the weights that it started with
UPDATING = "rollout-updating"  # paused, with weights that may be half written
INVALID = "rollout-invalid"  # after an update that failed and could not be undone
ADAPTER = "rollout-lora-"  # how the label of a LoRA adapter begins


@dataclass(frozen=True, slots=True)
class Weights:
    label: str  # what the engines call them
    folder: str | None = None  # None for the initial weights, and those that a trainer pushed
    fingerprint: str | None = None  # of the folder when it was published

    @property
    def is_adapter(self) -> bool:
        return self.label.startswith(ADAPTER)


@dataclass(frozen=True, slots=True)
class Version:
    number: int
    weights: Weights
    run_id: int | None = None  # of the run that published it
