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

from rollout.engines import Capabilities, Generation, Labelled, Request
from rollout.engines.logits import sampling_logprobs
from rollout.engines.transformers_weights import Serving, TransformersControls
from rollout.records.errors import EngineFault
from rollout.records.extras import NO_EXTRAS, Extras
from rollout.records.log import Floats, Tokens

MAX_BATCH = 16
GATHER_SECONDS = 0.05


@dataclass
class _Job:
    request: Request
    done: Future[Generation] = field(default_factory=Future)
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    masks: list[Tokens] = field(default_factory=list)

    def end(self, finish: Literal["stop", "length", "abort"], label: str) -> None:
        extras = NO_EXTRAS
        if self.masks:
            sizes = np.fromiter(map(len, self.masks), np.int32)
            extras = Extras(sizes, np.concatenate(self.masks))
        arrays = np.array(self.tokens, np.int32), np.array(self.logprobs, np.float32)
        labels = [Labelled(0, len(self.tokens), label)] if self.tokens else []
        _settle(self.done.set_result, Generation(*arrays, labels, finish, extras))


class TransformersEngine:
    def __init__(self, model: str, decode: Callable[[Sequence[int]], str]) -> None:
        self._name, self._decode = model, decode
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()

    async def __aenter__(self) -> Self:
        self.controls = await asyncio.to_thread(TransformersControls, self._name)
        self._thread = threading.Thread(target=self._serve, name="transformers", daemon=True)
        self._thread.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._jobs.put(None)
        await self.controls.pause()  # ends the batch in flight
        await self.controls.resume()
        await asyncio.to_thread(self._thread.join)

    async def describe(self) -> Capabilities:
        limit = self.controls.model.config.get_text_config().max_position_embeddings
        label = await self.controls.label()
        return Capabilities(limit, processed_logprobs=True, label=label, sampling_masks=True)

    async def generate(self, request: Request) -> Generation:
        self._jobs.put(job := _Job(request))
        return await asyncio.wrap_future(job.done)

    async def score(self, tokens: Tokens, positions: Sequence[int], temperature: float) -> Floats:
        return (await asyncio.to_thread(self._read, tokens, positions, temperature or 1, 0))[0]

    async def uses_float32(self) -> bool:
        return bool(self.controls.model.dtype == torch.float32)

    async def teach(self, tokens: Tokens, positions: Sequence[int], top_k: int) -> Extras:
        logprobs, best, ids = await asyncio.to_thread(self._read, tokens, positions, 1, top_k)
        if not top_k:
            return Extras(teacher_logprobs=logprobs)
        return Extras(teacher_logprobs=logprobs, teacher_top_ids=ids, teacher_top_logprobs=best)

    def _read(
        self, tokens: Tokens, positions: Sequence[int], temperature: float, top_k: int
    ) -> tuple[Floats, Floats, Tokens]:
        """The logprobs of the tokens at the positions, and the likeliest ones there with ids."""
        ids, at = self._tensor(tokens), self._tensor(positions)
        with torch.inference_mode():
            logits = self.controls.model(ids[None], logits_to_keep=at - 1, use_cache=False).logits
        logprobs = (logits[0].float() / temperature).log_softmax(-1)
        best, best_ids = logprobs.topk(top_k)
        own = logprobs.gather(1, ids[at, None]).flatten()
        return own.cpu().numpy(), best.cpu().numpy(), best_ids.int().cpu().numpy()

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
                    self._play(batch, self.controls.wait_until_serving())
            except Exception as error:
                for job in batch:
                    _settle(job.done.set_exception, EngineFault(f"transformers failed: {error}"))

    def _play(self, jobs: list[_Job], serving: Serving) -> None:
        """Sample every job to its end or a pause. A finished row leaves the batch at once."""
        prompts = [tuple(job.request.prompt.array().tolist()) for job in jobs]
        distinct = list(dict.fromkeys(prompts))  # a group's equal prompts are read once
        width = max(map(len, distinct))
        ids = self._tensor([(0,) * (width - len(each)) + each for each in distinct])
        mask = self._tensor([[0] * (width - len(each)) + [1] * len(each) for each in distinct])
        rows, cache = [distinct.index(prompt) for prompt in prompts], None
        while jobs and self.controls.serving is serving:
            output = serving.model(
                input_ids=ids,
                attention_mask=mask,
                position_ids=(mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :],
                cache=cache,
                use_cache=True,
                logits_to_keep=1,
            )
            logits, cache = output.logits[:, -1].float(), output.cache
            going = [
                (j, row)
                for j, row in zip(jobs, rows, strict=True)
                if self._step(j, logits[row], serving.label)
            ]
            jobs, kept = [job for job, _ in going], [row for _, row in going]
            if jobs and kept != list(range(len(mask))):
                cache.reorder_cache(self._tensor(kept))
            ids = self._tensor([job.tokens[-1:] for job in jobs])
            mask = torch.nn.functional.pad(mask[kept], (0, 1), value=1)
            rows = list(range(len(jobs)))
        for job in jobs:
            job.end("abort", serving.label)

    def _step(self, job: _Job, logits: Any, label: str) -> bool:
        """Sample one token, and say whether the job goes on."""
        request, sampling = job.request, job.request.sampling
        logprobs = sampling_logprobs(logits, request, job.tokens)
        token = int(logprobs.exp().multinomial(1) if sampling.temperature else logprobs.argmax())
        job.tokens.append(token)
        job.logprobs.append(float(logprobs[token]))
        if sampling.truncates and sampling.top_k:
            job.masks.append(np.asarray(logprobs.isfinite().nonzero().flatten().cpu(), np.int32))
        text = self._decode(job.tokens) if sampling.stop else ""
        stopped = token in request.stop_ids or any(stop in text for stop in sampling.stop)
        if stopped or len(job.tokens) >= request.max_tokens:
            job.end("stop" if stopped else "length", label)
        return not job.done.done()

    def _tensor(self, values: object) -> Any:
        return torch.tensor(values, dtype=torch.long, device=self.controls.device)


def _settle(setter: Callable[[Any], None], value: object) -> None:
    with suppress(InvalidStateError):  # the caller has cancelled it
        setter(value)
