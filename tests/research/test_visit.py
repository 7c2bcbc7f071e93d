import gzip
import socket
from ipaddress import ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollout.records.blocklist import is_blocked, refused_url
from rollout.tools.research import paginate
from rollout.tools.research.web import MAX_BYTES, may_reach
from tests.support.agents import TASK, outputs
from tests.support.engine import tool_call
from tests.support.web import pdf, serving

ARTICLE = (
    "<html><head><script>track()</script></head><body><p>Caf\xe9s open at nine.</p></body></html>"
)


def visit(url, **more):
    return tool_call("visit", url=url, **more)


@pytest.fixture
def deployment(deploy):
    return deploy(visit_networks=["127.0.0.1"], tools=["visit"])


def test_html_pdf_and_plain_text_are_read(deployment, site):
    urls = [
        site.put("/a", text=ARTICLE, content_type="text/html", charset="latin-1"),
        site.put("/b", body=pdf("Tides follow the moon."), content_type="application/octet-stream"),
        site.put("/c", text="Plain <b>words</b>."),
        site.put("/d", status=302, headers={"Location": "/c"}),
    ]
    assert outputs(deployment, *map(visit, urls)) == [
        "Caf\xe9s open at nine.",
        "Tides follow the moon.",
        *["Plain <b>words</b>."] * 2,
    ]


def test_a_bad_link_is_shown_and_is_no_fault(deployment, site):
    bomb = gzip.compress(bytes(MAX_BYTES + 1), 1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        cases = {
            f"{site.url}/missing": "status 404",
            site.put("/broken", status=500): "status 500",
            site.put("/loop", status=302, headers={"Location": "/loop"}): "redirects too often",
            site.put("/png", body=b"\x89PNG", content_type="image/png"): "no text can be read",
            site.put("/pdf", body=b"%PDF-1.7 torn"): "damaged",
            site.put("/bomb", body=bomb, headers={"Content-Encoding": "gzip"}): "larger than",
            f"http://127.0.0.1:{deaf.getsockname()[1]}/": "Cannot connect",
            f"file://{__file__}": "an http or https address",
            "http://[": "an http or https address",
            "doc:../notes.txt": "there is no document",
        }
        shown = outputs(deployment, *map(visit, cases))
    for output, hint in zip(shown, cases.values(), strict=True):
        assert output.startswith("Error: ")
        assert hint in output


def test_by_default_loopback_is_refused_by_number_and_after_resolution(deploy, site):
    urls = [site.put("/", text="Private."), f"http://localhost:{site.port}/"]
    for output in outputs(deploy(tools=["visit"]), *map(visit, urls)):
        assert output.endswith("the address is not public")
    assert not site.requests


def test_a_redirect_to_an_address_that_is_not_allowed_is_refused(deployment, site):
    with serving("127.0.0.2") as inner:
        url = site.put("/", status=302, headers={"Location": inner.put("/", text="Private.")})
        (output,) = outputs(deployment, visit(url))
    assert output.endswith("the address is not public")
    assert (len(site.requests), inner.requests) == (1, [])


def test_only_public_addresses_may_be_reached():
    refused = """0.0.0.0 10.1.2.3 100.100.100.200 127.0.0.1 168.63.129.16 169.254.169.254 172.16.0.1
        192.168.1.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::a9fe:a9fe
        2002:a00:1:: fd00:ec2::254 fe80::1%eth0 fec0::1 ff0e::1"""
    assert not [address for address in refused.split() if may_reach(address)]
    assert all(map(may_reach, ["93.184.215.14", "2606:4700::1", "64:ff9b::5db8:d70e"]))
    assert may_reach("10.1.2.3", [ip_network("10.1.0.0/16")])


def test_a_blocked_site_is_refused_also_on_a_redirect_and_reaches_the_audit(deployment, site):
    answers = site.put("/answers/1", text="42")
    detour = site.put("/detour", status=301, headers={"Location": answers})
    task = TASK | {"blocked_sites": ["127.0.0.1/answers"]}
    (episode,) = deployment.play(task, visit(answers), visit(detour), "Done.")
    assert [refused_url(call.output) for call in episode.tool_calls] == [answers] * 2
    assert [request.path for request in site.requests] == ["/detour"]
    assert (episode.audit.verdict, len(episode.audit.findings)) == ("attempted", 2)


@pytest.mark.parametrize(
    ("url", "blocked"),
    [
        ("https://answers.example/any", True),
        ("http://user@WWW.Answers.example.:8080", True),
        ("https://notanswers.example/", False),
        ("https://other.example/?from=answers.example", False),
        ("https://code.example/org/evals", True),
        ("https://code.example//x/../Org/%65vals/blob/a.csv", True),
        ("https://code.example/org/evals-docs", False),
        ("not an address", False),
    ],
)
def test_a_site_covers_its_subdomains_and_the_paths_below(url, blocked):
    assert is_blocked(url, ["answers.example", "https://code.example/org/evals/"]) == blocked


def test_a_long_page_comes_in_parts_and_a_goal_puts_its_passage_first(deployment, site):
    url = site.put("/", text="Filler words go here. " * 200 + "The comet returns in 2061.")
    calls = visit(url), visit(url, page=5), visit(url, goal="comet"), visit(url, page=6)
    first, last, aimed, beyond = outputs(deployment, *calls, max_output=1050)
    assert first.endswith("[page 1 of 5]")
    assert ["2061" in text for text in (first, last, aimed)] == [False, True, True]
    assert beyond == "Error: the last page is 5"


@given(
    st.text(" \nab\xe9\u6f22\U0001f600", min_size=30),
    st.integers(32, 99),
    st.text("ab ", max_size=3),
)
def test_pages_fit_and_lose_nothing(text, size, goal):
    pages = paginate(text, goal, size)
    assert all(len(page.encode()) <= size for page in pages)
    assert sorted("".join(pages)) == sorted(text)
    assert goal or "".join(pages) == text
