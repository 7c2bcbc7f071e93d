"""Runs in verl's environment: its client, balancer and output type on Ray, with a scripted server.

The server is interrupted by a weight update in the middle of its first reply. Prints the outputs.
"""

import asyncio
import json
import sys

import hydra
import ray
from omegaconf import OmegaConf
from transformers import AutoTokenizer
from verl.experimental.agent_loop.agent_loop import DictConfigWrap
from verl.workers.config import RolloutConfig
from verl.workers.rollout.llm_server import FullyAsyncLLMServerClient
from verl.workers.rollout.replica import TokenOutput
from verl.workers.rollout.router import GlobalRequestLoadBalancer


@ray.remote(num_cpus=0)
class Server:
    def __init__(self, replies):
        self.replies, self.prompts = iter(replies), []

    async def generate(self, request_id, prompt_ids, sampling_params, image_data, video_data):
        tokens, reason, step = next(self.replies)
        self.prompts.append(prompt_ids)
        logprobs, fields = [-step] * len(tokens), {"global_steps": step}
        return TokenOutput(
            token_ids=tokens, log_probs=logprobs, stop_reason=reason, extra_fields=fields
        )

    def seen(self):
        return self.prompts


async def main(model, database_url, replies):
    server = Server.remote(json.loads(replies))
    balancer = ray.remote(num_cpus=0)(GlobalRequestLoadBalancer).remote({"only": server})
    names = ("temperature", "top_p", "top_k", "prompt_length", "max_model_len", "logprobs_mode")
    rollout = {name: getattr(RolloutConfig, name) for name in names} | {
        "name": "vllm",
        "response_length": 2048,
    }
    config = OmegaConf.create({"actor_rollout_ref": {"model": {"path": model}, "rollout": rollout}})
    loop = hydra.utils.instantiate(
        {
            "_target_": "rollout.server.verl.ServiceAgentLoop",
            "settings": {"database_url": database_url, "sandbox": "local"},
        },
        trainer_config=DictConfigWrap(config),
        server_manager=FullyAsyncLLMServerClient(config, balancer),
        tokenizer=AutoTokenizer.from_pretrained(model),
        processor=None,
        dataset_cls=None,
        data_config=DictConfigWrap(OmegaConf.create({})),
    )
    task = {"prompt": "Say it.", "grader": {"kind": "answer", "answer": "yes"}}
    outputs = await loop.run({"temperature": 1.0, "top_p": 1.0, "top_k": -1}, task=json.dumps(task))
    fields = [each.as_dict() for each in outputs]
    print(
        json.dumps(
            {"outputs": fields, "prompts": await server.seen.remote()},
            default=lambda each: each.tolist(),
        )
    )


if __name__ == "__main__":
    ray.init(num_cpus=1, include_dashboard=False, object_store_memory=100 << 20)
    asyncio.run(main(*sys.argv[1:]))
