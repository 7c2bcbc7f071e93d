import re
import ssl
import urllib.error
import urllib.request
from base64 import b64encode
from contextlib import ExitStack

import grpc
import pytest
import trustme

from rollout import Client
from rollout.records.errors import Conflict, Denied, InvalidInput, NotFound, Unavailable
from rollout.v1.runs_pb2 import RunName
from rollout.v1.runs_pb2_grpc import RunsStub
from tests.support.engine import bash, in_order
from tests.support.service import eventually, sql

ADMIN = "an-admin-secret-of-some-length"


@pytest.fixture
def serve(cli):
    """Starts `rollout serve`, and returns its gRPC and HTTP addresses."""
    with ExitStack() as stack:

        def start(*flags, **variables):
            anywhere = ("--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0")
            server = stack.enter_context(cli("serve", *anywhere, *flags, wait=False, **variables))
            stack.callback(server.terminate)
            found = re.search(r"gRPC on (\S+) and HTTP on (\S+)", server.stdout.readline())
            assert found, server.stderr.read()
            return found.groups()

        yield start


def status_of(url, context=None, **headers):
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    )
    try:
        return opener.open(urllib.request.Request(url, headers=headers)).status
    except urllib.error.HTTPError as error:
        return error.code


def test_tokens_close_an_open_service_and_each_role_reaches_only_so_far(
    serve, model, engine, database_url
):
    address, http = serve("--model", model, "--engine", engine.url)
    with Client(address) as anyone:
        assert status_of(f"{http}/nowhere") == 404
        assert status_of(f"{http}/nowhere", Host="rebound.test") == 403
        secret = anyone.admin.create_token("root", "admin")
        with pytest.raises(Denied, match="ROLLOUT_TOKEN"):
            anyone.runs()
    with grpc.insecure_channel(address) as channel, pytest.raises(grpc.RpcError) as refusal:
        RunsStub(channel).Get(RunName(name="x"))
    assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED

    with Client(address, token=f"{secret}\n") as root:
        monitor, alice = root.admin.create_token("m", "monitor"), root.admin.create_token("alice")
        with pytest.raises(Conflict, match="alice"):
            root.admin.create_token("alice")
        with pytest.raises(InvalidInput, match="role"):
            root.admin.create_token("bob", "king")
        with pytest.raises(NotFound):
            root.admin.revoke_token("bob")
        with Client(address, token=monitor) as client, pytest.raises(Denied, match="trainer role"):
            client.runs()

        basic = "Basic " + b64encode(f"anyone:{secret}".encode()).decode()
        shown = ["", "Bearer wrong", "Basic %", f"Bearer {alice}", f"Bearer {secret}", basic]
        statuses = [status_of(f"{http}/nowhere", Authorization=each) for each in shown]
        assert statuses == [401, 401, 401, 403, 404, 404]
        assert status_of(f"{http}/healthz") == 200

        with Client(address, token=alice) as trainer:
            with pytest.raises(Denied, match="admin role"):
                trainer.admin.create_token("mine", "admin")
            next(trainer.submit([{"prompt": "Go."}]).batches()).ack()
            engine.script = in_order(bash("sleep 60"))
            run = trainer.submit([{"prompt": "Go."}])
            watching = run.watch()
            next(watching)
            root.admin.revoke_token("alice")
            root.run(run.name).cancel()
            with pytest.raises(Denied, match="revoked"):
                list(watching)
        assert [each.name for each in root.admin.tokens() if each.revoked] == ["alice"]
    assert secret not in str([tuple(row) for row in sql(database_url, "TABLE access_tokens")])


def test_tls_protects_both_listeners_and_a_new_configured_secret_revokes_the_old(
    serve, cli, tmp_path
):
    authority, ca, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "server.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    serve(ROLLOUT_ADMIN_TOKEN=ADMIN + "-old")
    address, https = serve("--tls-cert", pem, ROLLOUT_ADMIN_TOKEN=ADMIN)
    assert status_of(f"{https}/healthz", ssl.create_default_context(cafile=ca)) == 200
    listed = cli("token", "list", "--server", address, "--tls-ca", ca, ROLLOUT_TOKEN=ADMIN)
    assert listed.stdout.count("admin") == 4, listed.stderr
    with Client(address, token=ADMIN + "-old", tls_ca=ca) as client, pytest.raises(Denied):
        client.runs()
    for untrusting in (address, f"https://{address}"):
        with Client(untrusting, token=ADMIN) as client, pytest.raises(Unavailable):
            client.runs()


def test_the_server_stays_on_loopback_without_a_token_and_tls(cli):
    exposed = ("serve", "--grpc", "0.0.0.0:0", "--http", "127.0.0.1:0")
    assert "needs an access token" in cli(*exposed).stderr
    assert "needs TLS" in cli(*exposed, ROLLOUT_ADMIN_TOKEN=ADMIN).stderr
    weak = cli(*exposed, ROLLOUT_ADMIN_TOKEN="hunter2").stderr
    assert "at least 24" in weak
    assert "hunter2" not in weak


def test_deleting_a_run_leaves_nothing_of_it_and_all_of_the_others(deployment):
    deployment.play({"prompt": "Stay."}, bash("true"), "Done.", name="kept")
    of_runs = "SELECT relname FROM pg_stat_user_tables WHERE relname <> 'counters'"
    tables = [row[0] for row in deployment.sql(of_runs)]

    def sizes():
        return {each: deployment.sql(f"SELECT count(*) FROM {each}")[0][0] for each in tables}

    eventually(lambda: sizes()["tallies"])
    before = sizes()
    deployment.play({"prompt": "Go."}, name="old", samples=3)
    next(deployment.client.run("old").batches()).ack()
    assert deployment.client.admin.delete_run("old") == 3
    assert sizes() == before

    deployment.engine.script = in_order(bash("sleep 60"))
    deployment.client.submit([{"prompt": "Go."}], name="live")
    with pytest.raises(Conflict, match="cancel it first"):
        deployment.client.admin.delete_run("live")
