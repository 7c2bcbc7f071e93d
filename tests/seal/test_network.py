import asyncio
import subprocess

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from rollout.records.task import Task
from sandboxes.errors import SandboxRefused
from sandboxes.seal.hosts import admits, matching
from sandboxes.seal.network import check_survey
from sandboxes.seal.proxy import PORT, Proxy, allow
from sandboxes.spec import Spec

FETCH = """python3 - <<'END'
import http.client, os
proxy = http.client.HTTPConnection(os.environ["https_proxy"].removeprefix("http://"))
try:
    %s
    reply = proxy.getresponse()
    print(reply.status, reply.read().decode().strip())
except OSError as error:
    print(error)
END"""


def plain(host):
    return FETCH % f'proxy.request("POST", "http://{host}/fix?n=1", "hello")'


def tunnelled(host):
    return FETCH % f'proxy.set_tunnel("{host}"); proxy.request("POST", "/fix", "hello")'


@pytest.fixture
async def upstream():
    async def answer(request):
        return web.Response(text=f"{await request.text()} {request.path_qs}")

    async with RawTestServer(answer) as server:
        yield f"127.0.0.1:{server.port}"


async def test_upstream_is_reached_only_while_it_is_allowed(pool, image, upstream):
    host, port = upstream.split(":")
    direct = f"python3 -c 'import socket; socket.create_connection((\"{host}\", {port}))'"
    async with pool.open(Spec(image=image)) as sandbox:
        assert "Connection refused" in (await sandbox.run(plain(upstream))).text
        async with allow(sandbox, [upstream]) as log:
            assert (await sandbox.run(plain(upstream))).text == "200 hello /fix?n=1\n"
            assert (await sandbox.run(tunnelled(upstream))).text == "200 hello /fix\n"
            assert (await sandbox.run(plain(f"localhost:{port}"))).text.startswith("403")
            assert "Connection refused" in (await sandbox.run(direct)).text
        assert "Connection refused" in (await sandbox.run(plain(upstream))).text
    assert [(each.method, each.target, each.allowed) for each in log] == [
        ("POST", f"http://{upstream}/fix?n=1", True),
        ("CONNECT", upstream, True),
        ("POST", f"http://localhost:{port}/fix?n=1", False),
    ]


async def test_the_setup_has_hosts_of_its_own(local, upstream):
    async with local.open(
        Spec(setup=f"exec >got; {plain(upstream)}", setup_hosts=[upstream])
    ) as box:
        assert await box.read("got") == b"200 hello /fix?n=1\n"
        assert "Connection refused" in (await box.run(plain(upstream))).text
        assert not box.evidence.waived


async def test_nothing_of_the_host_or_of_the_tasks_id_is_visible(
    pool, image, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOST_TOKEN", "token-4711")
    (tmp_path / "tasks.jsonl").write_text("answer-4711")
    look = f"""env; hostname; cat {tmp_path}/tasks.jsonl /proc/self/mountinfo"""
    more = """cat /proc/1/environ /proc/1/cmdline /tmp/.shell/*.sh
        find /run /var/run/ -type s -o -name token | sed 's/^/found:/'"""
    outside = await asyncio.to_thread(subprocess.getoutput, look, errors="replace")
    assert "token-4711" in outside
    assert "answer-4711" in outside
    task = Task(id="org__repo-4711", prompt="Fix it.", image=image, setup=": setup-4711")
    async with pool.open(task.sandbox) as sandbox:
        await sandbox.run("true")
        inside = (await sandbox.run(f"{look}; {more}", max_output=1 << 20)).text
    assert f"127.0.0.1:{PORT}" in inside
    for hidden in ("token-4711", "answer-4711", "repo-4711", "setup-4711", "found:/"):
        assert hidden not in inside


@pytest.mark.parametrize(
    ("survey", "reason"),
    [
        ("capabilities fb\ninterface lo 0x9\ninterface eth0 0x1003\n", "eth0 is up"),
        ("capabilities 10fb\ninterface lo 0x9\ninterface eth0 0x1002\n", "CAP_NET_ADMIN"),
        ("capabilities ff\ninterface lo 0x9\n", "CAP_DAC_READ_SEARCH"),
        ("sh: /proc/net/dev: not found", "cannot show"),
    ],
)
def test_a_sandbox_with_a_way_out_is_refused(survey, reason):
    with pytest.raises(SandboxRefused, match=reason):
        check_survey(survey)


def test_patterns_match_whole_labels_and_ports():
    patterns = ["a.test", "*.b.test", "c.test:8080"]
    for host, port in [("a.test", 443), ("x.y.b.test", 80), ("c.test", 8080)]:
        assert matching(patterns, host, port)
    for host, port in [("a.test", 22), ("xa.test", 80), ("xb.test", 80), ("c.test", 80)]:
        assert not matching(patterns, host, port)
    with pytest.raises(ValueError, match="is not `host`"):
        Spec(allowed_hosts=["https://a.test/simple"])


def test_only_a_named_host_may_have_a_private_address():
    """Addresses are only compared here. Nothing connects to them."""
    assert admits("mirror.test", "10.0.0.1")
    assert admits("localhost:81", "::1")
    assert admits("*", "1.2.3.4")
    for pattern, address in [
        ("*", "10.0.0.1"),
        ("*.a.test", "::ffff:127.0.0.1"),
        ("a.test", "127.0.0.1"),
        ("169.254.0.1", "169.254.0.1"),
    ]:
        assert not admits(pattern, address)


@pytest.mark.parametrize(
    ("head", "status"),
    [
        ("nonsense", 400),
        ("GET /path HTTP/1.1", 400),
        ("CONNECT {host}0000 HTTP/1.1", 400),
        ("GET http://{host}/ HTTP/1.1\r\nA: b\nHost: other", 400),
        ("GET http://{host}@other.invalid/ HTTP/1.1", 403),
        ("GET http://localhost:{port}/ HTTP/1.1", 403),  # matches the wildcard, and is loopback
        ("GET http://{host}/ HTTP/1.1", 200),
    ],
)
async def test_the_proxy_answers_odd_requests(upstream, head, status):
    port = upstream.split(":")[1]
    proxy = Proxy([upstream, f"*:{port}"])
    async with await asyncio.start_server(proxy.serve, "127.0.0.1") as server:
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        writer.write(f"{head.format(host=upstream, port=port)}\r\n\r\n".encode())
        assert int((await reader.read()).split()[1]) == status
        writer.close()
