"""verl's own servers, through its client, which knows their versions and when they are paused."""

import asyncio
from collections.abc import Sequence
from typing import Any

import numpy as np
from verl.workers.rollout.llm_server import LLMServerClient

from rollout.engines import Capabilities, Generation, Labelled, Request
from rollout.records.errors import EngineFault, EngineRejected
from rollout.records.extras import NO_EXTRAS, Extras
from rollout.records.log import Floats, Tokens
from rollout.records.weights import INITIAL

LABEL = "verl-step-"
UPDATE_SECONDS = 3  # to wait after a request was turned away during an update
PASSED_ON = {"temperature", "top_p", "presence_penalty", "frequency_penalty", "repetition_penalty"}


def step_of(label: str) -> int:
    return int(label.removeprefix(LABEL))


class VerlEngine:
    """Made on verl's event loop, where its client stays."""

    controls = None

    def __init__(self, client: Any, config: Any) -> None:
        self._client, self._config, self._loop = client, config, asyncio.get_running_loop()

    async def describe(self) -> Capabilities:
        self.service_loop = asyncio.get_running_loop()
        limit = (
            self._config.max_model_len or self._config.prompt_length + self._config.response_length
        )
        return Capabilities(limit, self._config.logprobs_mode == "processed_logprobs", INITIAL)

    async def generate(self, request: Request) -> Generation:
        sampling = request.sampling
        parameters = sampling.model_dump(include=PASSED_ON) | {
            "top_k": sampling.top_k or -1,
            "max_tokens": request.max_tokens,
            "stop": sampling.stop,
            "stop_token_ids": list(request.stop_ids),
            "logprobs": True,
        }
        # Subclasses join the parts of an aborted reply, and forget where each version ended.
        call = LLMServerClient.generate(
            self._client,
            request_id=f"rollout-{request.group}",
            prompt_ids=request.prompt.array().tolist(),
            sampling_params=parameters,
        )
        try:
            output = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, self._loop))
        except Exception as error:  # Ray raises whatever the server did
            raise EngineFault(f"verl's server failed: {error}") from error
        if not (count := len(output.token_ids)):
            await asyncio.sleep(UPDATE_SECONDS)
            return Generation.nothing()
        if len(output.log_probs or ()) != count:
            raise EngineFault("verl's logprobs do not match its tokens")
        extras = NO_EXTRAS
        if output.routed_experts is not None:
            read = slice(max(request.known - 1, 0), len(request.prompt) + count - 1)
            extras = Extras(routed_experts=np.asarray(output.routed_experts)[read])
        full = count >= request.max_tokens and output.token_ids[-1] not in request.stop_ids
        return Generation(
            np.array(output.token_ids, np.int32),
            np.array(output.log_probs, np.float32),
            [Labelled(0, count, f"{LABEL}{output.extra_fields.get('global_steps') or 0}")],
            "abort" if output.stop_reason in ("aborted", "abort") else "length" if full else "stop",
            extras,
        )

    async def score(self, tokens: Tokens, positions: Sequence[int], temperature: float) -> Floats:
        raise EngineRejected("verl's engine cannot score stored tokens")

    async def uses_float32(self) -> bool:
        return False
