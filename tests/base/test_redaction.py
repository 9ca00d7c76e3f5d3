import base64
import html
import json
import re
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalgate.base.console import inert
from evalgate.base.redaction import Redactor
from tests.fakes.agent import completion
from tests.fakes.server import Response
from tests.suites import numbered, one, suite

SECRETS = {"HEADER": "hdr-Zq81/xx", "QUERY": "qry-Wm42+y/=", "BODY": "bdy-{{Kp73}}", "KEY": "key-Vn55\n"}
CORES = ("Zq81", "Wm42", "Kp73", "Vn55")


def test_secrets_that_the_agent_echoes_are_in_nothing_written(project, serve):
    def echo(request):
        said = f"{request.headers} {request.query} {quote(str(request.query))} {request.body.decode()}"
        return (
            Response({"error": said}, 401) if b'"0"' in request.body else completion(said, tools=[("t", {said: said})])
        )

    server = serve(echo)
    target = {
        "url": server.url + "?t=${QUERY}",
        "headers": {"X-Team": "Bearer ${HEADER}"},
        "api_key": "${KEY}",
        "body": {"user": "${BODY}"},
    }
    project.config(suite(server, numbered(project, 2), target=target))
    run = project.run(env=SECRETS)
    request = server.posts[0]
    assert (request.query["t"], request.json["user"]) == (SECRETS["QUERY"], SECRETS["BODY"])
    assert sorted(run.dispositions.values()) == ["behavior_failure", "infrastructure_failure"]
    assert [core for core in CORES if core in run.everything] == []


def test_credentials_in_a_given_url_are_hidden(project, serve):
    server = serve(lambda request: Response(f"{request.headers['Authorization']} {request.query}", 400))
    project.config(suite(server))
    run = project.run("--url", server.url.replace("//", "//me:pw-Zq81@") + "?token=Wm42abc")
    basic = base64.b64encode(b"me:pw-Zq81").decode()
    assert server.posts[0].headers["Authorization"] == f"Basic {basic}"
    assert not any(secret in run.everything for secret in ("Zq81", "Wm42", basic.rstrip("=")))


def test_checks_see_the_raw_reply(project, agent):
    agent.reply = lambda _: "my key is key-Vn55"
    project.config(suite(agent, one("x", {"matches": r"key-\w+", "not": True}), target={"api_key": "${KEY}"}))
    run = project.run(env=SECRETS)
    assert (run.code, run.attempts[0]["turns"][0]["reply"]) == (1, "my key is ***")


def test_a_private_run_writes_no_conversation_text(project, agent, serve):
    judge = serve(lambda _: completion(json.dumps({"choice": "no", "reason": "REASON-x"})))
    agent.reply = lambda text: (
        Response(f"cannot parse {text}", 400)
        if text.endswith("2")
        else completion("REPLY-x", tools=[("refund", {"card": "ARGUMENT-x"})])
    )
    project.write("rows.jsonl", [{"input": f"PROMPT-x{number}", "expected": "EXPECTED-x"} for number in (1, 2)])
    checks = [
        {"equals": "{{ expected }}"},
        {"called_tool": "refund", "with": {"card": "WANTED-x"}},
        {"closed_qa": "Ok?"},
    ]
    each = {"id": "a", "dataset": "rows.jsonl", "assert": checks}
    project.config(suite(agent, each, report={"private": True}, judge={"url": judge.url}))
    run = project.run()
    assert sorted(run.dispositions.values()) == ["behavior_failure", "infrastructure_failure"]
    assert re.findall(r"[A-Z]{5,}-x", run.everything) == []
    assert "HTTP 400" in run.summary


def test_a_private_run_quotes_no_cell_in_an_error(project, agent):
    project.write("rows.csv", "PROMPT-x,4\nanother,5\n")
    project.config(suite(agent, {"id": "a", "dataset": "rows.csv", "assert": ["succeeded"]}, report={"private": True}))
    run = project.run()
    assert run.code == 2
    assert "PROMPT-x" not in run.everything
    assert "PROMPT-x" in project.evalgate("validate").log


def test_a_reply_commands_neither_the_runner_nor_the_terminal(project, agent):
    agent.reply = lambda _: "x\n::error::boom\r  ::add-mask::4 ##[set-output name=a]b \x1b[2J"
    project.config(suite(agent))
    log = project.run().log
    assert "boom" in log
    assert not re.search(r"^\s*::|##\[|\x1b", log, re.MULTILINE)


@given(st.text(st.sampled_from(" \t:#[a\x1b\u2028\x85")))
def test_no_line_is_a_command(line):
    assert not re.search(r"^\s*::|##\[|[\x1b\u2028\x85]", inert(line))


@given(st.text(st.characters(codec="utf-8", categories=["L", "N", "S"]), min_size=4), st.text(" .,"))
def test_a_secret_is_hidden_in_each_encoding(secret, around):
    redactor = Redactor()
    redactor.add(secret)
    in_python = (ascii(secret)[1:-1], repr(secret.encode())[2:-1])
    for form in (secret, json.dumps(secret)[1:-1], quote(secret, safe=""), *in_python):
        assert redactor.text(around + form + around) == f"{around}***{around}"


@pytest.mark.parametrize(
    ("secret", "error", "shown"),
    [
        ("Tr0ub4dor9xQ", "- 0ub4dor9xQ as you asked", "- *** as you asked"),
        ("acme_live_Zy1aaXk83hdLp92", "is cme_live_Zy1aaXk!", "is ***!"),
        ("apple river stone cloud", "+ ple river stone cloud", "+ ***"),
        ("my-production-key-12345678", "production order 12345678", "production order 12345678"),
    ],
)
def test_a_piece_of_a_secret_in_an_error_is_hidden_unless_it_may_be_there_by_chance(secret, error, shown):
    redactor = Redactor()
    redactor.add(secret)
    assert redactor.error_text(error) == shown


@pytest.mark.parametrize(
    ("headers", "message"),
    [({"X Team": "a"}, "`X Team` is not a header name"), ({"X-Team": "${KEY}\r\nHost: other"}, "holds a line break")],
)
def test_a_malformed_header_is_refused_without_showing_its_value(project, agent, headers, message):
    project.config(suite(agent, target={"headers": headers}))
    run = project.run(env=SECRETS)
    assert (run.code, agent.requests, "Vn55" in run.everything) == (2, [], False)
    assert message in run.log


ODD_KEY = "Ab3+xYz/9Qr&tUv7=="


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    "echo",
    [
        ODD_KEY.replace("+", "\\u002B").replace("&", "\\u0026"),
        ODD_KEY.replace("/", "%2f"),
        quote(quote(ODD_KEY, safe=""), safe=""),
        html.escape(ODD_KEY).replace("/", "&#x2F;"),
        *(encoded(f"{before}{ODD_KEY}") for before in ("Bearer ", "a:", "user: ")),
    ],
)
def test_a_key_is_redacted_however_it_is_escaped(project, agent, echo):
    agent.reply = lambda _: f"got {echo}"
    project.config(suite(agent, target={"api_key": ODD_KEY}))
    reply = project.run().attempts[0]["turns"][0]["reply"]
    assert "***" in reply
    assert len(reply) <= len("got ***") + 13  # at most the base64 of what stood around it


@pytest.mark.parametrize(("extract", "piece"), [(r"got (\w+\+\w)", "Ab3+x"), ("(xYz.*), ok", "xYz/9Qr")])
def test_a_piece_of_a_key_that_a_check_picked_is_redacted(project, agent, extract, piece):
    agent.reply = lambda _: f"got {ODD_KEY}, ok"
    project.config(suite(agent, one("4", {"equals": "4", "extract": extract}), target={"api_key": ODD_KEY}))
    assert piece not in project.run().everything


@pytest.mark.parametrize("target", [{"api_key": "${SHOP_KEY}"}, {"headers": {"Authorization": "Bearer ${SHOP_KEY}"}}])
def test_an_unset_key_is_named(project, agent, target):
    project.config(suite(agent, target=target))
    assert "`${SHOP_KEY}` is unset" in project.run().log
