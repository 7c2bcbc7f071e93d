"""transformers in this process, for machines with no engine. Concurrent requests share a batch."""

import asyncio
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
import torch
from transformers import AutoModelForCausalLM
from transformers.utils import logging

from rollout.engines import Capabilities, Generation, Labelled, Request
from rollout.records.errors import EngineFault, InvalidInput
from rollout.records.log import Floats, Tokens

MAX_BATCH = 16
GATHER_SECONDS = 0.05
LABEL = "default"


@dataclass
class _Job:
    request: Request
    done: Future[Generation] = field(default_factory=Future)
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)


class TransformersEngine:
    def __init__(self, model: str, decode: Callable[[Sequence[int]], str]) -> None:
        self._name, self._decode = model, decode
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._device = "cuda" if torch.cuda.is_available() else "cpu"

    async def __aenter__(self) -> Self:
        self._model = await asyncio.to_thread(self._load)
        self._thread = threading.Thread(target=self._serve, name="transformers", daemon=True)
        self._thread.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._jobs.put(None)
        await asyncio.to_thread(self._thread.join)

    def _load(self) -> Any:
        logging.disable_progress_bar()
        dtype = "auto" if self._device == "cuda" else torch.float32
        try:
            return AutoModelForCausalLM.from_pretrained(self._name, dtype=dtype).to(self._device)
        except (OSError, ValueError) as error:
            raise InvalidInput(f"cannot load the weights of {self._name}: {error}") from error

    async def describe(self) -> Capabilities:
        limit = self._model.config.get_text_config().max_position_embeddings
        return Capabilities(limit, processed_logprobs=True, label=LABEL)

    async def generate(self, request: Request) -> Generation:
        self._jobs.put(job := _Job(request))
        return await asyncio.wrap_future(job.done)

    async def score(self, tokens: Tokens, positions: Sequence[int], temperature: float) -> Floats:
        def forward() -> Floats:
            ids = torch.tensor(tokens, dtype=torch.long, device=self._device)
            at = torch.tensor(positions, device=self._device)
            with torch.inference_mode():
                logits = self._model(ids[None], logits_to_keep=at - 1, use_cache=False).logits[0]
            logprobs = (logits.float() / (temperature or 1)).log_softmax(-1)
            return np.asarray(logprobs.gather(1, ids[at, None]).flatten().cpu())

        return await asyncio.to_thread(forward)

    def _serve(self) -> None:
        while first := self._jobs.get():
            batch = [first]
            with suppress(queue.Empty):
                while len(batch) < MAX_BATCH:
                    if not (job := self._jobs.get(timeout=GATHER_SECONDS)):
                        return
                    batch.append(job)
            try:
                with torch.inference_mode():
                    self._play(batch)
            except Exception as error:
                for job in batch:
                    _settle(job.done.set_exception, EngineFault(f"transformers failed: {error}"))

    def _play(self, jobs: list[_Job]) -> None:
        """Sample every job to its end. A finished row leaves the batch at once."""
        prompts = [tuple(job.request.prompt.array().tolist()) for job in jobs]
        distinct = list(dict.fromkeys(prompts))  # a group's equal prompts are read once
        width = max(map(len, distinct))
        ids = self._tensor([(0,) * (width - len(each)) + each for each in distinct])
        mask = self._tensor([[0] * (width - len(each)) + [1] * len(each) for each in distinct])
        rows, cache = [distinct.index(prompt) for prompt in prompts], None
        while jobs:
            output = self._model(
                input_ids=ids,
                attention_mask=mask,
                position_ids=(mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :],
                cache=cache,
                use_cache=True,
                logits_to_keep=1,
            )
            logits, cache = output.logits[:, -1].float(), output.cache
            going = [
                (j, row) for j, row in zip(jobs, rows, strict=True) if self._step(j, logits[row])
            ]
            jobs, kept = [job for job, _ in going], [row for _, row in going]
            if jobs and kept != list(range(len(mask))):
                cache.reorder_cache(self._tensor(kept))
            ids = self._tensor([job.tokens[-1:] for job in jobs])
            mask = torch.nn.functional.pad(mask[kept], (0, 1), value=1)
            rows = list(range(len(jobs)))

    def _step(self, job: _Job, logits: Any) -> bool:
        """Sample one token, and say whether the job goes on."""
        request, sampling = job.request, job.request.sampling
        logprobs = (logits / (sampling.temperature or 1)).log_softmax(-1)
        token = int(logprobs.exp().multinomial(1) if sampling.temperature else logprobs.argmax())
        job.tokens.append(token)
        job.logprobs.append(float(logprobs[token]))
        text = self._decode(job.tokens) if sampling.stop else ""
        stopped = token in request.stop_ids or any(stop in text for stop in sampling.stop)
        if stopped or len(job.tokens) >= request.max_tokens:
            finish: Literal["stop", "length"] = "stop" if stopped else "length"
            arrays = np.array(job.tokens, np.int32), np.array(job.logprobs, np.float32)
            labels = [Labelled(0, len(job.tokens), LABEL)]
            _settle(job.done.set_result, Generation(*arrays, labels, finish))
        return not job.done.done()

    def _tensor(self, values: object) -> Any:
        return torch.tensor(values, dtype=torch.long, device=self._device)


def _settle(setter: Callable[[Any], None], value: object) -> None:
    with suppress(InvalidStateError):  # the caller has cancelled it
        setter(value)
