"""The folders that weights are loaded from."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rollout.records.errors import InvalidInput
from rollout.records.weights import ADAPTER, INITIAL, Weights


def checkpoint_weights(path: str, roots: Sequence[Path], name: str) -> Weights:
    """The checkpoint or LoRA adapter in a folder, which must lie under one of `roots`."""
    allowed = [root.expanduser().resolve() for root in roots]
    folder = Path(os.path.realpath(path.replace("\0", "")))
    if not any(folder.is_relative_to(root) for root in allowed):
        raise InvalidInput(
            f"{path} is not under {' or '.join(map(str, allowed))}; save it there, "
            "or start the service with --checkpoint-roots FOLDER"
        )
    try:
        if not any(file.suffix == ".safetensors" for file in folder.iterdir()):
            raise InvalidInput(f"{path} holds no .safetensors file")
        fingerprint = _fingerprint(folder)
    except OSError as error:
        raise InvalidInput(f"the service cannot read {path}: {error.strerror}") from error
    prefix = ADAPTER if (folder / "adapter_config.json").exists() else "rollout-"
    return Weights(prefix + name, str(folder), fingerprint)


def can_reload(weights: Weights) -> bool:
    """Trainers overwrite and delete their folders, and other weights must not get this label."""
    if weights.folder:
        with suppress(OSError):
            return _fingerprint(Path(weights.folder)) == weights.fingerprint
    return weights.label == INITIAL


def _fingerprint(folder: Path) -> str:
    stats = {file.name: file.stat() for file in sorted(folder.glob("*.safetensors"))}
    listing = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()]
    return hashlib.sha256(repr(listing).encode()).hexdigest()
