"""Loads and changes the weights of a transformers model."""

import asyncio
import threading
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoModelForCausalLM
from transformers.utils import logging

from rollout.records.errors import EngineRejected
from rollout.records.weights import INITIAL, Weights


@dataclass(frozen=True, slots=True, eq=False)
class Serving:
    """A model that is never changed, so its tokens have this label whatever is loaded meanwhile."""

    model: Any
    label: str


class TransformersControls:
    def __init__(self, name: str) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self._name, self._label = name, INITIAL
        self.model = self._read(Weights(INITIAL))
        self.serving: Serving | None = Serving(self.model, INITIAL)  # None while paused
        self._resumed = threading.Condition()

    def wait_until_serving(self) -> Serving:
        with self._resumed:
            while not (serving := self.serving):
                self._resumed.wait()
            return serving

    async def label(self) -> str:
        return self._label

    async def pause(self) -> None:
        self.serving = None

    async def load(self, weights: Weights, replacing: str) -> None:
        model = await asyncio.to_thread(self._read, weights)
        if _shapes(model) != _shapes(self.model):
            raise EngineRejected(f"{weights.folder} holds a model of another shape")
        self.model = model

    async def relabel(self, label: str) -> None:
        self._label = label

    async def resume(self) -> None:
        with self._resumed:
            self.serving = Serving(self.model, self._label)
            self._resumed.notify_all()

    def _read(self, weights: Weights) -> Any:
        logging.disable_progress_bar()
        source = self._name if weights.is_adapter else weights.folder or self._name
        dtype = "auto" if self.device == "cuda" else torch.float32
        try:
            model, report = AutoModelForCausalLM.from_pretrained(
                source, dtype=dtype, output_loading_info=True
            )
            if missing := sorted(report["missing_keys"]):  # transformers fills these at random
                raise ValueError(f"{len(missing)} tensors are missing, such as {missing[0]}")
            if weights.is_adapter:
                from peft import PeftModel

                model = PeftModel.from_pretrained(model, weights.folder).merge_and_unload()
        except Exception as error:  # the readers' errors have no common base
            place = weights.folder or self._name
            raise EngineRejected(f"cannot load the weights of {place}: {error}") from error
        if weights.folder:  # tensors may be mapped from files that the trainer will overwrite
            for parameter in model.parameters():
                parameter.data = parameter.data.clone()
        return model.to(self.device)


def _shapes(model: Any) -> dict[str, Any]:
    return {name: tensor.shape for name, tensor in model.state_dict().items()}
