"""An engine with no latency: the workload's replies, ready made, on vLLM's token and chat APIs."""

import asyncio
import random
from collections.abc import Callable

import orjson
from aiohttp import web

from benchmarks.workload import EPISODES, Workload
from tests.support.engine import ScriptedEngine


class InstantEngine(ScriptedEngine):
    """While `on_turn` is set, episodes advance in step, and it is called as each turn begins."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload.tokenizer, max_context=1 << 20)
        self.latency = 0.0
        self.on_turn: Callable[[int], None] | None = None
        self._barrier = asyncio.Barrier(EPISODES)
        self._stop = workload.tokenizer.token_to_id("<|im_end|>")
        self.application.add_routes([web.post("/v1/chat/completions", self._chat)])
        self.load(workload)

    def load(self, workload: Workload) -> None:
        self._token_replies: list[bytes] = []
        self._chat_replies: list[bytes] = []
        history, chance = list(range(100, 140)), random.Random(0)
        for text, seen in zip(workload.replies, [*workload.observations, ""], strict=True):
            tokens = [*workload.encode(text), self._stop]
            scored = [(token, -chance.expovariate(1)) for token in tokens]
            self._token_replies.append(_token_reply(scored))
            self._chat_replies.append(self._chat_reply(history, text, scored))
            history = history + tokens + workload.encode(seen)

    async def _generate(self, request: web.Request) -> web.StreamResponse:
        body = await request.read()
        if len(body) < 1000 and b'"logprobs":0' not in body:  # the check of the logprob mode
            return await super()._generate(request)
        # Each message ends with the stop token: a system and a user one, then two a turn.
        turn = max(body.count(b",%d," % self._stop) - 1, 0) // 2
        return await self._answer(self._token_replies, turn)

    async def _chat(self, request: web.Request) -> web.Response:
        messages = orjson.loads(await request.read())["messages"]
        turn = sum(message["role"] == "assistant" for message in messages)
        return await self._answer(self._chat_replies, turn)

    async def _answer(self, replies: list[bytes], turn: int) -> web.Response:
        if self.on_turn and await self._barrier.wait() == 0:
            self.on_turn(turn)
        if self.latency:
            await asyncio.sleep(self.latency)
        return web.Response(body=replies[turn], content_type="application/json")

    def _chat_reply(self, prompt: list[int], text: str, scored: list[tuple[int, float]]) -> bytes:
        pieces = [(self.tokenizer.decode([token]), logprob) for token, logprob in scored]
        content = [
            {"token": piece, "logprob": logprob, "bytes": list(piece.encode()), "top_logprobs": []}
            for piece, logprob in pieces
        ]
        said, _, call = text.removesuffix("</tool_call>").partition("<tool_call>")
        message: dict[str, object] = {"role": "assistant", "content": said}
        if call:
            function = orjson.loads(call)
            function["arguments"] = orjson.dumps(function["arguments"]).decode()
            message["tool_calls"] = [
                {"id": f"c{len(prompt)}", "type": "function", "function": function}
            ]
        choice = {
            "index": 0,
            "message": message,
            "finish_reason": "stop",
            "token_ids": [token for token, _ in scored],
            "logprobs": {"content": content},
        }
        usage = {"prompt_tokens": len(prompt), "completion_tokens": len(scored)}
        usage["total_tokens"] = len(prompt) + len(scored)
        head = {"id": "chatcmpl-0", "object": "chat.completion", "created": 0, "model": "m"}
        return orjson.dumps(
            head | {"choices": [choice], "prompt_token_ids": prompt, "usage": usage}
        )


def _token_reply(scored: list[tuple[int, float]]) -> bytes:
    entries = [{"token_id": token, "logprob": logprob, "rank": 1} for token, logprob in scored]
    choice = {
        "index": 0,
        "finish_reason": "stop",
        "token_ids": [token for token, _ in scored],
        "weight_versions": [{"version": "default", "start": 0, "end": len(scored)}],
        "logprobs": {"content": [each | {"top_logprobs": [each]} for each in entries]},
    }
    return orjson.dumps({"choices": [choice]})
