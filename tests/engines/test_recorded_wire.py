"""The scripted engine and the vLLM client, each against replies recorded from a real vLLM."""

import json
import urllib.error
import urllib.request

import numpy as np
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from rollout.engines import Request
from rollout.engines.prompt import Prompt
from rollout.engines.vllm import VllmEngine
from rollout.records.errors import EngineRejected
from rollout.records.options.sampling import Sampling
from tests.support.engine import Say, in_order

REPLIES = ["success", "length", "stop_token_id", "aborted_by_id", "overflow_max_tokens"]
REFUSALS = ["overflow_prompt", "overflow_exact"]


def recorded(shared_data, name):
    record = json.loads((shared_data / "vllm-wire" / f"{name}.json").read_text())
    return record["request"], record["response"]


def assert_shaped_like(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, dict):
        for key, value in ours.items():
            if value is not None:
                assert_shaped_like(value, theirs[key])
    elif isinstance(ours, list):
        for pair in zip(ours, theirs, strict=True):
            assert_shaped_like(*pair)


@pytest.mark.parametrize(
    "name", [*(f"generate_{each}" for each in [*REPLIES, *REFUSALS, "prompt_logprobs"]), "models"]
)
def test_the_scripted_engine_answers_as_vllm_did(shared_data, engine, name):
    request, response = recorded(shared_data, name)
    engine.max_context = 2048
    if choices := response["body"].get("choices"):
        engine.script = in_order(Say(choices[0]["token_ids"], choices[0]["finish_reason"]))
    body = request["body"] and json.dumps(request["body"]).encode()
    try:
        reply = urllib.request.urlopen(engine.url + request["path"], body)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        assert reply.status == response["status"]
        assert_shaped_like(json.load(reply), response["body"])


async def generate(shared_data, *names):
    """Call our client on a server that gives the recorded replies in turn."""
    responses = [recorded(shared_data, f"generate_{name}")[1] for name in names]
    expected = responses[-1]["body"]

    async def replay(_):
        response = responses.pop(0)
        return web.json_response(response["body"], status=response["status"])

    async with (
        RawTestServer(replay) as server,
        VllmEngine(str(server.make_url("")), patience=5) as client,
    ):
        prompt = Prompt(np.array([1, 2], np.int32))
        return await client.generate(Request(prompt, Sampling(), 64, [2])), expected


@pytest.mark.parametrize("name", [*REPLIES, "spanning_versions"])
async def test_the_client_reads_what_vllm_sent_after_waiting_out_a_pause(shared_data, name):
    generation, body = await generate(shared_data, "while_paused", name)
    (choice,) = body["choices"]
    assert generation.tokens.tolist() == choice["token_ids"]
    assert generation.logprobs.tolist() == [
        each["logprob"] for each in choice["logprobs"]["content"]
    ]
    assert generation.finish == choice["finish_reason"]
    spans = [(each["start"], each["end"], each["version"]) for each in choice["weight_versions"]]
    assert list(generation.labels) == spans


async def test_a_refusal_carries_vllms_message(shared_data):
    with pytest.raises(EngineRejected, match="out of vocabulary"):
        await generate(shared_data, "bad_token")
