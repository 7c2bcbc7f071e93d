"""The scripted engine with vLLM's routes for changing weights, and a prefix cache to go stale."""

import asyncio
import base64
import io
import zlib
from pathlib import Path

import numpy as np
import orjson
from aiohttp import web

from tests.support.engine import Say, ScriptedEngine


def checkpoint(folder, name, *, adapter=False):
    """A folder whose weights are the given name. The engine cannot load the name `broken`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.safetensors").write_text(name)
    if adapter:
        (folder / "adapter_config.json").write_text("{}")
    return folder


def logprob_under(weights, tokens, position):
    key = f"{weights} {position} {tokens[position - 1]} {tokens[position]}"
    return -(1 + zlib.crc32(key.encode()) % 4096 / 1024)


def assert_true_versions(episodes, weights):
    """Each trained token has the logprob of `weights[its version]`."""
    for segment in (segment for episode in episodes for segment in episode.segments):
        for start, end, version in segment.spans:
            ids = segment.token_ids.tolist()
            expected = [logprob_under(weights[version], ids, at) for at in range(start, end)]
            assert segment.logprobs[start:end].tolist() == expected


class UpdatableEngine(ScriptedEngine):
    """A script may await `engine.until_paused()` and return `Say(tokens, "abort")`."""

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.weights, self.adapters, self.cache = "initial", {}, {}
        self.paused, self.in_flight, self.refuses = False, 0, {"broken"}
        self.masks = self.experts = False
        self._sampling = "initial"
        posts = {
            "/pause": self._pause,
            "/resume": self._resume,
            "/collective_rpc": self._reload,
            "/update_weight_version": self._relabel,
            "/v1/load_lora_adapter": self._load_adapter,
            "/v1/unload_lora_adapter": self._unload_adapter,
        }
        self.application.add_routes([web.post(*route) for route in posts.items()])
        self.application.add_routes([web.get("/weight_info", self._weight_info)])

    def restart(self):
        self.weights, self.label, self.adapters, self.cache = "initial", "default", {}, {}

    def logprob(self, tokens, position, temperature=1):
        return logprob_under(self._sampling, tokens, position) / (temperature or 1)

    async def until_paused(self):
        await _until(lambda: self.paused)

    async def _generate(self, request):
        await _until(lambda: not self.paused)
        if (adapter := (await request.json()).get("model")) and adapter not in self.adapters:
            return web.Response(status=404)
        self._sampling = self.weights
        self.in_flight += 1
        try:
            return await super()._generate(request)
        finally:
            self.in_flight -= 1

    async def _say(self, asked) -> Say:
        said = await super()._say(asked)
        weights = self.adapters.get(asked.body.get("model"), self.weights)
        self._sampling = self.cache.setdefault((asked.body.get("model"), asked.prompt[0]), weights)
        return said

    def _reply(self, asked, finish):
        reply = super()._reply(asked, finish)
        (choice,) = reply["choices"]
        if self.masks:
            choice["sampling_mask"] = [[token, *range(token % 3)] for token in asked.sampled]
        if self.experts:
            read = (asked.prompt + asked.sampled)[
                asked.params.get("routed_experts_prompt_start", 0) : -1
            ]
            np.save(file := io.BytesIO(), experts_of(read))
            choice["routed_experts"] = base64.b64encode(file.getvalue()).decode()
        for at, entry in enumerate(reply["prompt_logprobs"] or ()):
            for rank in range(asked.params["prompt_logprobs"] if at else 0):
                entry[str(rank)] = {"logprob": -(rank + 1) / 100}
        return reply

    async def _models(self, request):
        listed = orjson.loads((await super()._models(request)).body)
        listed["data"][0]["root"] = "initial"
        listed["data"] += [{"id": name, "parent": "m"} for name in self.adapters]
        return web.json_response(listed)

    async def _weight_info(self, _):
        return web.json_response({"weight_version": self.label})

    async def _pause(self, request):
        self.paused = True
        await _until(lambda: not self.in_flight)
        if request.query.get("clear_cache") != "false":
            self.cache.clear()
        return web.Response()

    async def _resume(self, _):
        self.paused = False
        return web.Response()

    async def _relabel(self, request):
        self.label = (await request.json())["new_version"]
        return web.Response()

    async def _reload(self, request):
        path = (await request.json())["kwargs"]["weights_path"]
        self.weights = path if path == "initial" else _read(path)
        if self.weights in self.refuses:
            self.weights = "half written"
            return web.Response(status=500, text="the checkpoint is broken")
        return web.Response()

    async def _load_adapter(self, request):
        body = await request.json()
        self.adapters[body["lora_name"]] = f"{self.weights}+{_read(body['lora_path'])}"
        return web.Response()

    async def _unload_adapter(self, request):
        del self.adapters[(await request.json())["lora_name"]]
        return web.Response()


def experts_of(tokens):
    """Two layers of three experts, which depend on the token."""
    return (np.array(tokens)[:, None, None] + np.arange(6).reshape(2, 3)).astype(np.uint8)


def _read(folder):
    return (Path(folder) / "model.safetensors").read_text()


async def _until(condition):
    while not condition():  # noqa: ASYNC110, since tests change the state from their own thread
        await asyncio.sleep(0.005)
