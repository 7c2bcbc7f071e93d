import http.client
import json
from dataclasses import dataclass
from urllib.parse import urlsplit

import pytest

from rollout import Client
from rollout.records.options import RunOptions
from rollout.records.settings import Settings
from rollout.server.background import background_service
from tests.support.engine import ScriptedEngine, in_order
from tests.support.models import tokenizer_of
from tests.support.service import Deployment


@pytest.fixture(scope="session")
def standing(model, new_database, tmp_path_factory):
    """One service for all the tests that do not restart it."""
    home = tmp_path_factory.mktemp("home")
    with new_database() as url, ScriptedEngine(tokenizer_of(model)) as engine:
        settings = Settings(model=str(model), engine=engine.url, database_url=url, home=home)
        with background_service(settings, RunOptions()) as service, Client(service.grpc) as client:
            yield Deployment(service, client, engine, url)


@pytest.fixture
def served(standing):
    standing.engine.log.clear()
    standing.engine.faults.clear()
    standing.engine.script = in_order("Done.")
    return standing


@dataclass
class Outside:
    """The one episode of an outside run, and plain HTTP calls to its session."""

    run: object
    session: object

    def post(self, path, body, headers=(), base=None):
        url = urlsplit(self.session.openai_url)
        connection = http.client.HTTPConnection(urlsplit(base or url.geturl()).netloc, timeout=60)
        headers = {"Authorization": f"Bearer {self.session.api_key}", **dict(headers)}
        body = body if isinstance(body, bytes) else json.dumps(body)
        try:
            connection.request("POST", f"{url.path}/{path}", body, headers)
            response = connection.getresponse()
            return response.status, json.load(response)
        finally:
            connection.close()

    def chat(self, messages, headers=(), base=None, **fields):
        status, body = self.post(
            "chat/completions", {"messages": messages, **fields}, headers, base
        )
        assert status == 200, body
        return body["choices"][0]["message"]

    def end(self, *args, **options):
        self.session.finish(*args, **options)
        (episode,) = self.run.episodes()
        return episode


@pytest.fixture
def outside(served):
    def begin(*replies, task=None, on=served, lease_seconds=900, **options):
        if replies:
            on.engine.script = in_order(*replies)
        run = on.client.submit([task or {"prompt": "Go."}], outside=True, **options)
        return Outside(run, run.open_session(lease_seconds=lease_seconds))

    return begin
