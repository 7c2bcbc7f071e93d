"""A scripted engine that speaks vLLM's token API on loopback, and logs what it was asked."""

import asyncio
import inspect
import json
import threading
import zlib
from collections import deque
from dataclasses import dataclass, field
from functools import cached_property

import orjson
from aiohttp import web
from tokenizers import Tokenizer


def tool_call(name, **arguments):
    """A call in the Hermes syntax."""
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def bash(command):
    return tool_call("bash", command=command)


def in_order(*replies):
    """A script that gives each conversation these replies, then repeats the last."""
    return lambda asked: replies[min(asked.turn, len(replies) - 1)]


@dataclass
class Say:
    """A reply in full detail. A script may also return bare text, which is given a stop token."""

    tokens: list
    finish: str = "stop"


@dataclass
class Asked:
    """One request, and once it is answered, its reply."""

    prompt: list
    params: dict
    request_id: str
    body: dict = field(repr=False)
    tokenizer: Tokenizer = field(repr=False)
    sampled: list = None
    logprobs: list = None
    label: str = None

    @cached_property
    def text(self):
        return self.tokenizer.decode(self.prompt, skip_special_tokens=False)

    @property
    def turn(self):
        """How many replies the prompt already holds."""
        return self.text.count("<|im_start|>assistant") - 1


class ScriptedEngine:
    """`script` maps an `Asked` to a reply, and may be async.

    Each item of `faults` spoils one request: an HTTP status, or "reset" to drop the connection.
    """

    host = "127.0.0.1"

    def __init__(self, tokenizer, script=None, *, max_context=32768, processed=True, port=0):
        self.tokenizer, self.script = tokenizer, script or in_order("Done.")
        self.max_context, self.processed, self.port = max_context, processed, port
        self.label = "default"
        self.dtype = "torch.float32"  # None outside vLLM's development mode
        self.faults = deque()
        self.log, self.dropped, self.aborted = [], [], []
        self.application = web.Application(client_max_size=1 << 28)
        self.application.add_routes(
            [
                web.get("/v1/models", self._models),
                web.get("/server_info", self._server_info),
                web.post("/inference/v1/generate", self._generate),
                web.post("/inference/v1/abort_requests", self._abort),
            ]
        )

    def __enter__(self):
        self.loop = asyncio.new_event_loop()
        self._runner = web.AppRunner(
            self.application, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        self.loop.run_until_complete(self._runner.setup())
        site = web.TCPSite(self._runner, self.host, self.port, backlog=4096)
        self.loop.run_until_complete(site.start())
        self.url = f"http://{self.host}:{self._runner.addresses[0][1]}"
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def logprob(self, tokens, position, temperature=1):
        """Depends on the weights, the position and the two tokens that end there."""
        key = f"{self.label} {position} {tokens[position - 1]} {tokens[position]}"
        raw = -(1 + zlib.crc32(key.encode()) % 4096 / 1024)
        return raw / temperature if self.processed and temperature else raw

    async def _server_info(self, request):
        if not self.dtype:
            raise web.HTTPNotFound
        return web.json_response({"vllm_config": {"model_config": {"dtype": self.dtype}}})

    async def _models(self, _):
        model = {"id": "m", "object": "model", "parent": None, "max_model_len": self.max_context}
        return web.json_response({"object": "list", "data": [model]})

    async def _abort(self, request):
        self.aborted += (await request.json())["request_ids"]
        return web.Response()

    async def _generate(self, request):
        body = orjson.loads(await request.read())
        prompt, params = body["token_ids"], body["sampling_params"]
        request_id = f"generate-tokens-{body.get('request_id')}"
        asked = Asked(prompt, params, request_id, body, self.tokenizer)
        if self.faults:
            if (fault := self.faults.popleft()) != "reset":
                return _error(fault, f"scripted failure {fault}")
            self.dropped.append(request_id)
            request.transport.abort()
            return web.Response()
        if len(prompt) >= self.max_context:
            return _error(400, "The decoder prompt is longer than the maximum model length")
        inspecting = params.get("logprobs") or "prompt_logprobs" in params
        said = Say([100], "length") if inspecting else await self._say(asked)
        room = min(params["max_tokens"], self.max_context - len(prompt))
        if len(said.tokens) > room:
            said = Say(said.tokens[:room], "length")
        whole, temperature = prompt + said.tokens, params["temperature"]
        asked.sampled, asked.label = said.tokens, self.label
        asked.logprobs = [
            self.logprob(whole, at, temperature) for at in range(len(prompt), len(whole))
        ]
        if not inspecting:
            self.log.append(asked)
        reply = self._reply(asked, said.finish)
        return web.Response(body=orjson.dumps(reply), content_type="application/json")

    async def _say(self, asked):
        said = self.script(asked)
        said = await said if inspect.isawaitable(said) else said
        if isinstance(said, str):
            return Say([*self.encode(said), self.tokenizer.token_to_id("<|im_end|>")])
        return said

    def _reply(self, asked, finish):
        prompt, params = asked.prompt, asked.params
        entries = [
            {"token_id": token, "logprob": logprob, "rank": 1}
            for token, logprob in zip(asked.sampled, asked.logprobs, strict=True)
        ]
        named = [
            {
                "token_id": token,
                "logprob": self.logprob([*prompt, token], len(prompt), params["temperature"]),
                "rank": 1,
            }
            for token in params.get("logprob_token_ids", [])[:-1]
        ]
        scores = None
        if "prompt_logprobs" in params:
            scores = [None] + [
                {str(prompt[at]): {"logprob": self.logprob(prompt, at), "rank": 1}}
                for at in range(1, len(prompt))
            ]
        choice = {
            "index": 0,
            "finish_reason": finish,
            "token_ids": asked.sampled,
            "weight_versions": [{"version": asked.label, "start": 0, "end": len(entries)}],
            "logprobs": {"content": [each | {"top_logprobs": [each, *named]} for each in entries]},
        }
        return {"request_id": asked.request_id, "prompt_logprobs": scores, "choices": [choice]}


def _error(status, message):
    error = {"message": message, "type": "BadRequestError", "param": None, "code": status}
    return web.json_response({"error": error}, status=status)
