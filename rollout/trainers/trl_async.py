"""TRL's `AsyncGRPOTrainer`, which pushes weights to vLLM and tracks staleness itself."""

import asyncio
from typing import Any

import numpy as np
from trl.trainer.async_grpo_trainer import AsyncRolloutLoop, Rollout, TurnRecord

from rollout.client.sync import Client
from rollout.records.errors import InvalidInput
from rollout.records.segment import Segment
from rollout.tasks import TaskSource, read_tasks
from rollout.trainers.player import Player, prompt_length


class ServiceLoop(AsyncRolloutLoop):  # type: ignore[misc]
    """A `loop_cls`. TRL builds it in another process, so subclass it to set these attributes."""

    tasks: TaskSource
    address = "localhost:50051"
    options: dict[str, Any] = {}

    async def setup(self) -> None:
        if self.config.score_centering:
            raise InvalidInput("episodes have no top logprobs; set score_centering=False")
        self._tasks = {task.id: task for task in read_tasks(self.tasks)}
        self._client = Client(self.address)
        self._player = Player(self._client)

    async def close(self) -> None:
        self._client.close()

    async def generate_one(self, prompt: str, tools: object, group_id: int = 0) -> Any:
        sampling = {name: getattr(self.config, name) for name in ("temperature", "top_k", "top_p")}
        playing = self._player.play(self._tasks[prompt], **sampling | self.options)
        if not (episode := await asyncio.wrap_future(playing)):
            return Rollout(completion=[], completion_ids=[], turns=[])
        sampled = [each.token_ids[each.loss_mask == 1] for each in episode.segments]
        return Rollout(
            completion=[{"role": "assistant", "content": episode.answer}],
            completion_ids=np.concatenate(sampled).tolist(),
            turns=[_turn(segment) for segment in episode.segments],
            tool_call_count=len(episode.tool_calls),
            reward=episode.reward,
            rollout_id=episode.episode_id,
        )


def _turn(segment: Segment) -> Any:
    """A whole segment as one record, whose mask leaves out what the policy was shown."""
    start = prompt_length(segment)
    masks: list[list[int]] | None = None
    trained = segment.loss_mask[start:].tolist()
    sizes, ids = segment.extras.sampling_mask_sizes, segment.extras.sampling_mask_ids
    if sizes is not None and ids is not None:
        allowed = iter(np.split(ids, sizes.cumsum()))
        masks = [next(allowed).tolist() if each else [] for each in trained]
    return TurnRecord(
        prompt_ids=segment.token_ids[:start].tolist(),
        output_ids=segment.token_ids[start:].tolist(),
        output_log_probs=segment.logprobs[start:].tolist(),
        output_mask=trained,
        output_sampling_mask=masks,
    )
