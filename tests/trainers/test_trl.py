import asyncio
import multiprocessing
import queue
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import pytest

from tests.support.engine import bash
from tests.support.service import eventually
from tests.support.tiny import tiny_model

pytestmark = pytest.mark.slow

TASKS = [
    {"id": f"task-{n}", "prompt": f"Say yes, {n}.", "grader": {"kind": "answer", "answer": "yes"}}
    for n in range(4)
]


def test_grpo_trainer_takes_steps_on_rollouts_of_its_own_weights(deploy, tmp_path):
    from trl import GRPOConfig, GRPOTrainer

    from rollout.trainers.trl import RolloutFunc, episode_reward, task_dataset

    before = tiny_model(tmp_path / "model").lm_head.weight
    client = deploy(model=str(tmp_path / "model"), engine=None, checkpoint_roots=[tmp_path]).client
    errors = []

    class Checked(GRPOTrainer):
        def compute_loss(self, model, inputs, *args, **kwargs):
            import torch

            ids = torch.cat([inputs["prompt_ids"], inputs["completion_ids"]], 1)
            mask = torch.cat([inputs["prompt_mask"], inputs["completion_mask"]], 1)
            width = inputs["completion_ids"].shape[1]
            own = self._get_per_token_logps_and_entropies(model, ids, mask, width)[0]
            errors.append(
                ((own - inputs["sampling_per_token_logps"]) * inputs["tool_mask"])
                .abs()
                .max()
                .item()
            )
            return super().compute_loss(model, inputs, *args, **kwargs)

    def evenness(completion_ids, **_):  # random weights never earn the task's reward
        return [ids[0] % 2 for ids in completion_ids]

    trainer = Checked(
        model=str(tmp_path / "model"),
        train_dataset=task_dataset(TASKS),
        reward_funcs=[episode_reward, evenness],
        rollout_func=RolloutFunc(
            client, TASKS, checkpoint=tmp_path / "latest", max_tokens=4, tools=[]
        ),
        args=GRPOConfig(
            output_dir=tmp_path / "out",
            max_steps=3,
            num_generations=4,
            per_device_train_batch_size=8,
            learning_rate=1e-2,
            temperature=0.8,
            use_cpu=True,
            bf16=False,
            report_to=[],
            save_strategy="no",
        ),
    )
    assert trainer.train().global_step == 3
    assert (trainer.model.lm_head.weight - before).abs().max() > 1e-3
    assert len(errors) == 3
    assert max(errors) < 1e-3
    assert client.run(client.runs()[0].name).accounts().policy_version == 3


def test_the_asynchronous_loop_turns_episodes_into_samples(deployment, model, tmp_path):
    from accelerate import PartialState
    from transformers import AutoTokenizer
    from trl import AsyncGRPOConfig

    from rollout.trainers.trl import task_dataset
    from rollout.trainers.trl_async import ServiceLoop

    class Loop(ServiceLoop):
        tasks, address = TASKS, deployment.service.grpc

    PartialState()
    engine, answers, buffer = deployment.engine, cycle(["yes", "no"]), queue.Queue()
    engine.script = lambda asked: next(answers) if asked.turn else bash("echo hi")
    engine.faults.append(400)  # one episode of the first group is lost
    shared = [multiprocessing.Value(kind, value) for kind, value in [("i", 0), ("d", 1), ("d", 0)]]
    config = AsyncGRPOConfig(
        tmp_path,
        num_generations=3,
        score_centering=False,
        vllm_server_base_url=engine.url,
        use_cpu=True,
        bf16=False,
    )
    tokenizer, signals = (
        AutoTokenizer.from_pretrained(model),
        (asyncio.Event(), queue.Queue(), queue.Queue()),
    )
    loop = Loop(config, "m", task_dataset(TASKS), [], tokenizer, [2], buffer, *shared, *signals)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(loop._run)
        try:
            eventually(lambda: buffer.qsize() >= 2 or running.done())
        finally:
            if not running.done():
                loop._loop.call_soon_threadsafe(loop._stop_event.set)
        running.result()
    samples = [buffer.get_nowait() for _ in range(buffer.qsize())]
    assert sorted(each.advantage for each in samples) == pytest.approx([-1, 1])
    finals = {tuple(asked.prompt + asked.sampled): asked for asked in engine.log if asked.turn}
    for sample in samples:
        asked, first = finals[tuple(sample.input_ids)], engine.log[0]
        trained = sample.completion_mask == 1
        assert sample.old_log_probs[trained].tolist() == first.logprobs + asked.logprobs
