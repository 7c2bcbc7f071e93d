"""The arrays that only some runs have. They are stored and sent in NumPy's .npy format."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True, slots=True)
class Extras:
    """Of a turn or a segment. All but `routed_experts` cover its trained tokens alone, in order."""

    sampling_mask_sizes: Array | None = None  # how many tokens top-k and top-p left to choose from
    sampling_mask_ids: Array | None = None  # those tokens, laid end to end
    routed_experts: Array | None = None  # [tokens - 1, layers, k]: the last token is never read
    teacher_logprobs: Array | None = None
    teacher_top_ids: Array | None = None  # [trained tokens, k], likeliest first
    teacher_top_logprobs: Array | None = None  # aligned with `teacher_top_ids`

    def arrays(self) -> dict[str, Array]:
        if self is NO_EXTRAS:
            return {}
        named = ((field.name, getattr(self, field.name)) for field in fields(self))
        return {name: array for name, array in named if array is not None}

    def as_context(self) -> "Extras":
        """What still holds when the tokens are not trained."""
        if self is NO_EXTRAS:
            return self
        empty = {name: array[:0] for name, array in self.arrays().items()}
        return Extras(**empty | {"routed_experts": self.routed_experts})

    def encode(self) -> dict[str, bytes]:
        return {name: _npy(array) for name, array in self.arrays().items()}

    @staticmethod
    def decode(encoded: Mapping[str, bytes]) -> "Extras":
        if not encoded:
            return NO_EXTRAS
        return Extras(**{name: np.load(io.BytesIO(data)) for name, data in encoded.items()})

    @staticmethod
    def join(parts: Sequence["Extras"]) -> "Extras":
        """The arrays that every part has, end to end."""
        if not parts or parts[0] is NO_EXTRAS:
            return NO_EXTRAS
        each = [part.arrays() for part in parts]
        shared = set(each[0]).intersection(*each)
        return Extras(**{name: np.concatenate([part[name] for part in each]) for name in shared})


NO_EXTRAS = Extras()


def _npy(array: Array) -> bytes:
    np.save(file := io.BytesIO(), array)
    return file.getvalue()
