"""HTTP as servers really speak it, byte for byte."""

import json
import time

import pytest

from tests.fakes.agent import completion
from tests.fakes.raw_server import RawServer
from tests.fakes.server import Response
from tests.suites import numbered, one, suite

PROXIED_LOOPBACK = "127.1"  # only NO_PROXY exempts this spelling, and a request that misses its proxy stays here
BODY = json.dumps(completion("4").body).encode()
SIZED = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(BODY), BODY)

IDLE = """
    import asyncio
    from evalgate import case, equals

    @case
    async def it(t):
        for _ in range(3):
            t.check(await t.send("4"), equals("4"))
            await asyncio.sleep(0.3)
"""


@pytest.fixture
def raw(project, closing):
    """Runs three cases, one at a time, against a server that gives these bytes to each request."""

    def run(answer, *, closes, later=b"", retries=1):
        def talk(peer):
            with peer.makefile("rb") as requests:
                while head := b"".join(iter(lambda: requests.readline().removeprefix(b"\r\n"), b"")).lower():
                    requests.read(int(head.partition(b"content-length:")[2].split()[0]))
                    peer.sendall(answer)
                    if later:
                        time.sleep(0.02)
                        peer.sendall(later)
                    if closes:
                        return

        server = closing(RawServer(talk))
        rows = numbered(project, 3, **{"assert": [{"equals": "4"}]})
        project.config(suite(server, rows, target={"ready_timeout": 0}, concurrency=1, retries=retries))
        if later:  # an eval that idles between its turns
            project.write("evals/idle.eval.py", IDLE)
            project.config({"target": {"url": server.url, "ready_timeout": 0}, "retries": retries})
        passed = project.run().results["counts"]["passed"]
        return passed, server.connections

    return run


@pytest.mark.parametrize(
    ("answer", "closes", "connections"),
    [
        (SIZED, False, 1),
        (b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + SIZED, False, 1),
        (SIZED + b"stray bytes", False, 3),
        (SIZED.replace(b"OK\r\n", b"OK\r\nConnection: close\r\n"), True, 3),
        (SIZED, True, 3),
        (b"HTTP/1.0 200 OK\r\n\r\n" + BODY, True, 3),
    ],
)
def test_a_connection_serves_again_only_if_it_is_clean(raw, answer, closes, connections):
    assert raw(answer, closes=closes) == (3, connections)


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"SSH-2.0-OpenSSH\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n" + BODY,
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n" % (len(BODY), BODY),
    ],
)
def test_a_reply_that_is_cut_or_not_http_never_passes(raw, answer):
    assert raw(answer, closes=True) == (0, 6)


def test_a_proxy_in_the_environment_is_used(project, agent):
    project.config(suite(agent))
    run = project.run("--url", f"http://{PROXIED_LOOPBACK}:9", env={"HTTP_PROXY": agent.url})
    assert run.code == 0
    assert agent.posts[0].headers["Host"] == f"{PROXIED_LOOPBACK}:9"


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_an_agent_and_a_judge_on_loopback_are_called_past_the_proxy(project, agent, serve, host):
    proxy = serve(lambda _: Response("", 502))
    judge = serve(lambda _: Response("", 400))
    settings = {"url": judge.url.replace("127.0.0.1", host), "model": "judge"}
    project.config(suite(agent, one("2+2?", {"judge": "Is right."}), judge=settings))
    project.run("--url", agent.url.replace("127.0.0.1", host), env={"HTTP_PROXY": proxy.url})
    assert agent.posts
    assert judge.posts
    assert proxy.requests == []


def test_a_proxy_that_fails_is_named(project, agent, serve):
    proxy = serve(lambda _: Response("", 502))
    project.config(suite(agent, target={"ready_timeout": 0.1}))
    run = project.run("--url", f"http://{PROXIED_LOOPBACK}:9", env={"HTTP_PROXY": proxy.url})
    assert run.code == 3
    assert "through the proxy in HTTP_PROXY" in run.log


def test_a_proxy_that_wants_a_password_is_asked_once(project, agent, serve):
    proxy = serve(lambda _: Response("", 407))
    project.config(suite(agent))
    run = project.run("--url", f"https://{PROXIED_LOOPBACK}:9", env={"HTTPS_PROXY": proxy.url})
    assert run.code == 3
    assert "the proxy refused to connect (407" in run.log
    assert "through the proxy in HTTPS_PROXY" in run.log
    assert len(proxy.requests) == 1


@pytest.mark.parametrize(
    ("later", "closes"), [(b"HTTP/1.1 408 Request Timeout\r\nConnection: close\r\n\r\n", True), (b"\r\n", False)]
)
def test_what_arrives_on_an_idle_connection_is_not_the_next_reply(raw, later, closes):
    assert raw(SIZED, closes=closes, later=later, retries=0) == (1, 3)


def test_a_line_break_behind_every_reply_costs_no_case(raw):
    assert raw(SIZED + b"\r\n", closes=False)[0] == 3


def test_a_socks_proxy_from_which_the_agent_is_exempt_is_no_obstacle(project, agent):
    project.config(suite(agent))
    proxies = {"ALL_PROXY": "socks5://127.0.0.1:9", "NO_PROXY": PROXIED_LOOPBACK}
    url = agent.url.replace("127.0.0.1", PROXIED_LOOPBACK)
    assert project.run("--url", url, env=proxies).code == 0


@pytest.mark.parametrize(("name", "value"), [("SSL_CERT_FILE", "absent.pem"), ("ALL_PROXY", "socks4://127.0.0.1:9")])
def test_a_variable_that_cannot_be_used_is_named(project, agent, name, value):
    project.config(suite(agent))
    run = project.run("--url", f"https://{PROXIED_LOOPBACK}:9", env={name: value})
    assert (run.code, name in run.summary) == (3, True)
