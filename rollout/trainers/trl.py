"""TRL's `GRPOTrainer`. The prompts of its data set are task ids, so private fields stay private."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datasets import Dataset

from rollout.client.sync import Client
from rollout.records.episode import Episode
from rollout.records.errors import InvalidInput
from rollout.tasks import TaskSource, read_tasks
from rollout.trainers.player import play_each, prompt_length

COLUMNS = ("prompt_ids", "completion_ids", "logprobs", "env_mask", "rollout_reward")


def task_dataset(tasks: TaskSource) -> Any:
    return Dataset.from_dict({"prompt": [task.id for task in read_tasks(tasks)]})


def episode_reward(rollout_reward: Sequence[float | None], **_: Any) -> list[float | None]:
    """The reward function that goes with `RolloutFunc`."""
    return list(rollout_reward)


class RolloutFunc:
    """A `rollout_func`. New weights go through `checkpoint`, unless TRL pushes them to vLLM."""

    def __init__(
        self,
        client: Client,
        tasks: TaskSource,
        *,
        checkpoint: str | Path | None = None,
        **options: Any,
    ) -> None:
        self._client, self._checkpoint, self._options = client, checkpoint, options
        self._tasks = {task.id: task for task in read_tasks(tasks)}
        self._published_step: int | None = None

    def __call__(self, prompts: Sequence[str], trainer: Any) -> dict[str, list[Any]]:
        """One row for each prompt. TRL has already repeated the prompts of a group."""
        if trainer.state.global_step != self._published_step:
            self._publish(trainer)
            self._published_step = trainer.state.global_step
        options = {
            "temperature": trainer.args.temperature,
            "evaluation": not trainer.model.training,
            **self._options,
        }
        played = dict(play_each(self._client, [self._tasks[each] for each in prompts], **options))
        end = trainer.processing_class.eos_token_id
        lost = ([end], [end], [0.0], [0], None)  # trains nothing, and TRL leaves it out of the mean
        rows = [_row(played[place]) if place in played else lost for place in range(len(prompts))]
        return dict(zip(COLUMNS, map(list, zip(*rows, strict=True)), strict=True))

    def _publish(self, trainer: Any) -> None:
        main = trainer.accelerator.is_main_process
        if self._checkpoint:
            trainer.save_model(str(self._checkpoint))
            if main:
                self._client.publish(self._checkpoint)
        elif not (trainer.args.use_vllm and trainer.args.vllm_mode == "server"):
            raise InvalidInput(
                "the engines would never get new weights; give RolloutFunc a `checkpoint` folder, "
                "or set use_vllm=True and vllm_mode='server'"
            )
        elif main:  # TRL has just pushed them, but gives them no label
            self._client.begin_update()
            self._client.end_update()
        trainer.accelerator.wait_for_everyone()


def _row(episode: Episode) -> tuple[Any, ...]:
    segment, *others = episode.segments
    if others or segment.extras.sampling_mask_ids is not None:
        raise InvalidInput(
            "GRPOTrainer takes one row for each episode and no sampling masks; turn compaction, "
            "subagents and top-k off, or use the asynchronous trainer"
        )
    start = prompt_length(segment)
    arrays = (segment.token_ids, segment.logprobs, segment.loss_mask)
    return segment.token_ids[:start].tolist(), *(a[start:].tolist() for a in arrays), episode.reward
