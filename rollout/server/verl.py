"""An agent loop for verl. Each of its workers hosts the service, with verl's client as engine."""

import asyncio
import atexit
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, ClassVar

import orjson
from omegaconf import OmegaConf
from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopOutput

from rollout.client.sync import Client
from rollout.engines.verl import VerlEngine, step_of
from rollout.records.episode import Episode
from rollout.records.settings import Settings
from rollout.records.validation import validate
from rollout.server.background import background_service
from rollout.store import policies
from rollout.tasks import read_tasks
from rollout.trainers.player import Player, prompt_length

SAMPLING = ("temperature", "top_p", "top_k", "repetition_penalty")


class _Host:
    def __init__(self, settings: Settings, engine: VerlEngine) -> None:
        atexit.register((stack := ExitStack()).close)
        self._engine = engine
        self.service = stack.enter_context(background_service(settings, engine=engine))
        self.player = Player(stack.enter_context(Client(self.service.grpc)))

    async def steps_by_version(self, episode: Episode) -> dict[int, int]:
        backend = self.service.backend
        versions = {span.version for segment in episode.segments for span in segment.spans}
        query = backend.database.transact(policies.labels, backend.services.policy.name, versions)
        labels = await asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(query, self._engine.service_loop)
        )
        return {version: step_of(label) for version, label in labels.items()}


class ServiceAgentLoop(AgentLoopBase):  # type: ignore[misc]
    """Plays the task in the data set's `task` column, a JSON object, as one output a segment."""

    _hosting: ClassVar[asyncio.Task[_Host] | None] = None

    def __init__(
        self,
        *args: Any,
        settings: Mapping[str, Any] | None = None,
        options: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self._settings, self._options = (_plain(each or {}) for each in (settings, options))

    async def run(self, sampling_params: Mapping[str, Any], **row: Any) -> list[Any]:
        host, (task,) = await self._host(), read_tasks([orjson.loads(row["task"])])
        sampling = {name: sampling_params[name] for name in SAMPLING if name in sampling_params}
        # verl does not say when it validates, but only then does it sample in another way.
        validating = any(
            self.rollout_config.get(name, value) != value for name, value in sampling.items()
        )
        sampling |= {"top_k": max(sampling.get("top_k", 0), 0), "evaluation": validating}
        episode = await asyncio.wrap_future(host.player.play(task, **sampling | self._options))
        if not episode:
            return []
        steps, outputs = await host.steps_by_version(episode), []
        for segment in filter(lambda each: each.spans, episode.segments):
            start, sampled_at = prompt_length(segment), [steps[s.version] for s in segment.spans]
            outputs.append(
                AgentLoopOutput(
                    prompt_ids=segment.token_ids[:start].tolist(),
                    response_ids=segment.token_ids[start:].tolist(),
                    response_mask=segment.loss_mask[start:].tolist(),
                    response_logprobs=segment.logprobs[start:].tolist(),
                    routed_experts=segment.extras.routed_experts,
                    reward_score=episode.reward,
                    num_turns=episode.usage.turns,
                    metrics={
                        "generate_sequences": episode.usage.engine_seconds,
                        "tool_calls": episode.usage.tool_seconds,
                    },
                    extra_fields={
                        "min_global_steps": min(sampled_at),
                        "max_global_steps": max(sampled_at),
                        "reward_extra_info": {"truncated": episode.status == "truncated"},
                    },
                )
            )
        return outputs

    async def _host(self) -> _Host:
        """verl makes a loop for each episode, so the service belongs to the class."""
        if not ServiceAgentLoop._hosting:
            given = {"model": self.config.actor_rollout_ref.model.path, **self._settings}
            engine = VerlEngine(self.server_manager, self.rollout_config)
            starting = asyncio.to_thread(_Host, validate(Settings, given, "settings"), engine)
            ServiceAgentLoop._hosting = asyncio.create_task(starting)
        return await asyncio.shield(ServiceAgentLoop._hosting)


def _plain(config: Mapping[str, Any]) -> dict[str, Any]:
    return dict(OmegaConf.to_container(OmegaConf.create(config), resolve=True))
