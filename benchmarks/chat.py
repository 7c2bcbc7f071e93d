"""Drives the workload through a chat endpoint, and starts agentlightning's."""

import asyncio
import json
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import aiohttp
import orjson

from benchmarks.peers import peer_python
from benchmarks.processes import free_port, server
from benchmarks.workload import EPISODES, PROMPT, Workload


def converse(workload: Workload, base_urls: Sequence[str], keys: Sequence[str] = ()) -> None:
    """Play one episode at each OpenAI base URL, all at once."""

    async def episode(http: aiohttp.ClientSession, url: str, key: str) -> None:
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": PROMPT}]
        for observation in [*workload.observations, ""]:
            body = orjson.dumps({"model": "m", "messages": messages})
            async with http.post(f"{url}/chat/completions", data=body, headers=headers) as response:
                assert response.ok, await response.text()
                reply = orjson.loads(await response.read())["choices"][0]["message"]
            messages += [reply, {"role": "user", "content": observation}]

    async def everything() -> None:
        async with aiohttp.ClientSession() as http:
            pairs = zip(base_urls, keys or ["none"] * len(base_urls), strict=True)
            await asyncio.gather(*(episode(http, url, key) for url, key in pairs))

    asyncio.run(everything())


@contextmanager
def agentlightning(engine_url: str, folder: Path) -> Iterator[tuple[int, Callable[..., list[str]]]]:
    """Yields its process id, and a function that opens new episodes and returns their base URLs."""
    python, port = (
        peer_python("agentlightning", "agentlightning==1.0.2", python="3.12"),
        free_port(),
    )
    base = f"http://127.0.0.1:{port}"
    options = ["host=127.0.0.1", f"port={port}", "default_proxy.model_name=m"]

    def post(path: str, body: object) -> Any:
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(base + path, json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request) as response:
            return json.load(response)

    def open_episodes(count: int = EPISODES) -> list[str]:
        made = post("/api/rollouts", [{"input": PROMPT}] * count)
        return [
            f"{base}/proxy/rollout/{each['rollout_id']}/attempt/0/mode/train/openai/v1"
            for each in made
        ]

    with server([python, "-m", "agentlightning.server", *options], port, folder) as pid:
        post("/api/models", [{"model": "m", "endpoint": f"{engine_url}/v1"}])
        yield pid, open_episodes
