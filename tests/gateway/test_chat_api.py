import asyncio
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openai
import pytest

from rollout.records.errors import Conflict, EngineFault, EngineRejected, InvalidInput
from rollout.tokens.chat_api import ChatApi
from tests.support.engine import bash

TASK = {"prompt": "Go.", "grader": {"kind": "script", "command": "test -e done"}}
DONE = 200, {"choices": [{"message": {"content": "Done."}}]}


@pytest.fixture
def teacher(deploy, outside):
    """A service whose policy is a chat API: the gateway of another service."""

    def start(*replies, **options):
        session = outside(*replies, **options).session
        access = {"chat_api": session.openai_url, "engine_api_key": session.api_key}
        return deploy(model="teacher", engine=None, **access)

    return start


def test_a_chat_apis_episode_is_text_for_fine_tuning_and_never_for_a_batch(teacher, cli, tmp_path):
    service = teacher(f"<think>\nHmm.\n</think>\n\n{bash('touch done; echo made')}", "Done.")
    (episode,) = service.play(TASK, name="distil")
    assert (episode.status, episode.reward, episode.text_only) == ("completed", 1, True)
    assert [len(segment.token_ids) for segment in episode.segments] == [0]
    assert list(service.client.run("distil").batches()) == []
    with pytest.raises(Conflict, match="chat API"):
        list(service.client.run("distil").verify())
    with pytest.raises(InvalidInput, match="'max_context' needs the policy's tokens"):
        service.client.submit([TASK], max_context=1000)

    assert cli("export", "distil", "--format", "sft", "--out", "sft.jsonl").returncode == 0
    *_, asked, call, result, answer = json.loads((tmp_path / "sft.jsonl").read_text())["messages"]
    assert (asked["content"], call["reasoning_content"]) == ("Go.", "Hmm.")
    assert (result["content"], answer["content"]) == ("made\n", "Done.")


def test_the_apis_full_context_and_its_token_counts_truncate(teacher):
    service = teacher(bash("seq 2000"), max_context=1500)
    (episode,) = service.play(TASK)
    assert (episode.status, episode.cause) == ("truncated", "the model's context is full")
    (episode,) = service.play(TASK, max_episode_tokens=5)
    assert (episode.status, episode.usage.turns) == ("truncated", 1)


def complete(*replies):
    """Ask an API that gives these replies. Returns what it was asked."""
    asked, waiting = [], list(replies)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            status, body = waiting.pop(0)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    async def ask(port):
        async with ChatApi(f"http://127.0.0.1:{port}/v1", patience=60, api_key=None) as api:
            assert (await api.complete({}, 9)).choices[0].message.content == "Done."

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
                runner.run(ask(server.server_port))
        finally:
            server.shutdown()
    return asked


def test_a_rate_limit_is_waited_out_and_the_limit_takes_the_name_that_the_api_wants():
    unsupported = 400, {"error": {"message": "Use 'max_completion_tokens' instead."}}
    asked = complete((429, {}), unsupported, DONE)
    assert asked == [{"max_tokens": 9}, {"max_tokens": 9}, {"max_completion_tokens": 9}]


def test_a_refusal_or_a_broken_reply_is_never_data():
    with pytest.raises(EngineRejected, match="bad key"):
        complete((401, {"error": "bad key"}))
    with pytest.raises(EngineFault, match="upstream"):
        complete((200, {"error": "upstream"}))


@pytest.mark.vllm
def test_vllms_chat_endpoint_can_be_the_policy(deploy):
    url = f"{os.environ['TEST_VLLM_URL']}/v1"
    name = openai.OpenAI(base_url=url, api_key="none").models.list().data[0].id
    service = deploy(model=name, engine=None, chat_api=url, tools=[])
    tasks = [{"prompt": "Say hello."}, {"prompt": "word " * 5000}]
    short, long = service.play(tasks, max_tokens=8)
    assert (short.text_only, bool(short.answer)) == (True, True)
    assert (long.status, long.cause) == ("truncated", "the model's context is full")
