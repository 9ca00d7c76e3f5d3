"""`auth` on a target, the judge and MLflow."""

import base64
import time
from urllib.parse import parse_qsl

import pytest

from tests.checks.test_judged import verdict
from tests.datasets.warehouse import CLIENT, TOKEN, Warehouse
from tests.fakes.server import Response, Server
from tests.mlflow.test_reporter import Tracking
from tests.suites import numbered, one

SECRET = "a secret: with spaces"


class Issuer(Server):
    """An OAuth server. `guard` makes another server take only its tokens, each for `uses` requests."""

    def __init__(self):
        super().__init__(self._answer)
        self.tokens = {}  # the uses that are left
        self.uses, self.lifetime_s, self.takes_basic = 1000, 3600, True
        self.refused = 0
        self.auth = {"token_url": self.url, "client_id": "gate", "client_secret": SECRET, "scope": "chat"}

    def _answer(self, request):
        form = dict(parse_qsl(request.body.decode()))
        assert form["grant_type"] == "client_credentials"
        assert form["scope"] == "chat"
        basic = (
            request.headers["Authorization"] == f"Basic {base64.b64encode(b'gate:a+secret%3A+with+spaces').decode()}"
        )
        if not (basic if self.takes_basic else form.get("client_secret") == SECRET):
            return Response({"error": "invalid_client", "sent": form.get("client_secret")}, 401)
        self.tokens[token := f"access-token-{len(self.tokens)}"] = self.uses
        return Response({"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime_s})

    def guard(self, server):
        def answer(request, inner=server.answer):
            token = request.headers.get("Authorization", "").removeprefix("Bearer ")
            if self.tokens.get(token, 0) <= 0:
                self.refused += 1
                return Response({"detail": "expired"}, 401)
            self.tokens[token] -= 1
            return inner(request)

        server.answer = answer
        return server


@pytest.fixture
def issuer(closing):
    return closing(Issuer())


@pytest.fixture
def run(project, agent):
    def start(auth, *evals, env=None, **settings):
        target = {"url": agent.url, "auth": auth, "ready_timeout": 0}
        project.config({"target": target, "retries": 0, "evals": list(evals or [one()])} | settings)
        return project.run(env=env)

    return start


def sent(agent):
    return [request.headers["Authorization"].removeprefix("Bearer ") for request in agent.posts]


@pytest.mark.parametrize("takes_basic", [True, False])
def test_one_token_serves_all_cases_and_is_never_written(run, project, agent, issuer, takes_basic):
    issuer.takes_basic = takes_basic
    issuer.guard(agent).reply = lambda message: f"{message} {SECRET} {list(issuer.tokens)}"
    result = run(issuer.auth, numbered(project, 9, **{"assert": [{"contains": "token"}]}))
    assert result.code == 0
    assert len(issuer.tokens) == 1
    assert "access-token-0" not in result.everything
    assert SECRET not in result.everything


def test_a_token_is_renewed_before_it_expires(run, project, agent, issuer):
    issuer.lifetime_s = 0.2
    issuer.guard(agent).reply = lambda message: time.sleep(0.11) or message
    assert run(issuer.auth, numbered(project, 3), concurrency=1).code == 0
    assert len(set(sent(agent))) == 3
    assert issuer.refused == 0


def test_a_401_renews_it_and_uses_up_no_retry(run, project, agent, issuer):
    issuer.uses = 2
    issuer.guard(agent)
    assert run(issuer.auth, numbered(project, 6), concurrency=1).code == 0
    assert len(issuer.tokens) == 3
    assert issuer.refused == 2


def test_a_new_token_that_is_refused_too_is_a_failure(run, agent, issuer):
    issuer.uses = 0
    issuer.guard(agent)
    assert run(issuer.auth).code == 3
    assert len(issuer.tokens) == 2


def test_a_refused_client_stops_the_run_with_the_servers_reason(run, project, agent, issuer):
    result = run(issuer.auth | {"client_secret": "a-stale-secret"}, numbered(project, 50), concurrency=1)
    assert result.code == 3
    assert "invalid_client" in result.log
    assert "a-stale-secret" not in result.everything
    assert agent.requests == []
    assert len(issuer.requests) == 2


def test_the_judge_and_mlflow_sign_in_too(project, agent, serve, closing, issuer):
    issuer.uses = 1
    judge = issuer.guard(serve(lambda _: verdict("yes")))
    tracking = issuer.guard(closing(Tracking()))
    config = {
        "target": {"url": agent.url},
        "judge": {"url": judge.url, "model": "m", "auth": issuer.auth},
        "mlflow": {"url": tracking.url, "experiment": "evals", "auth": issuer.auth},
        "evals": [one("4", {"closed_qa": "It is a number."})],
    }
    project.config(config)
    result = project.run()
    assert result.code == 0, result.log
    assert "warning" not in result.log, result.log
    assert tracking.metrics["eval/passed"] == 1, result.log


@pytest.mark.parametrize("printed", ["the-token-1", "Bearer the-token-1", '{"accessToken": "the-token-1"}'])
def test_a_command_prints_the_token(run, agent, printed):
    assert run({"command": f"echo '{printed}'"}).code == 0
    assert sent(agent) == ["the-token-1"]


@pytest.mark.parametrize(
    ("command", "message"), [("echo Log in first >&2; exit 1", "Log in first"), ("echo a; echo b", "not one token")]
)
def test_a_command_that_gives_no_token_says_so(run, agent, command, message):
    result = run({"command": command})
    assert result.code == 3
    assert message in result.log
    assert agent.requests == []
    assert "Log in first" not in result.summary


def test_azure_gives_a_token_for_the_scope(run, agent, foundry):
    foundry.scope = "api://shop/.default"
    assert run({"azure": foundry.scope}, env=foundry.env).code == 0
    assert sent(agent) == list(foundry.tokens)


def test_databricks_prefers_oauth_since_an_app_takes_no_personal_token(run, agent, closing):
    client = dict(zip(("DATABRICKS_CLIENT_ID", "DATABRICKS_CLIENT_SECRET"), CLIENT, strict=True))
    env = closing(Warehouse()).environment | client | {"DATABRICKS_TOKEN": "a-personal-token"}
    assert run("databricks", env=env).code == 0
    assert sent(agent) == [TOKEN]
    assert "Set DATABRICKS_HOST" in run("databricks").log


@pytest.mark.parametrize(
    ("auth", "message"),
    [
        ("a-token", "use `api_key`"),
        ({"token_url": "https://login.invalid", "client_id": "a"}, "not one whole way"),
        ({"command": "true", "azure": "a"}, "not one whole way"),
        ({"token_url": "http://login.invalid", "client_id": "a", "client_secret": "b"}, "unencrypted"),
    ],
)
def test_a_mistake_is_found_before_any_call(run, auth, message):
    result = run(auth)
    assert result.code == 2
    assert message in result.log


def test_a_discovered_preview_gets_a_token_only_if_its_host_is_allowed(runner, github, project, agent):
    github.deploy(github.pulls[7]["head"]["sha"], agent.url)
    project.config({"target": {"auth": {"command": "echo the-token-1"}}, "evals": [one()]})
    result = runner.run()
    assert result.code == 2
    assert "`allowed_hosts`" in result.log
    assert agent.requests == []


@pytest.mark.parametrize("option", ["audience", "resource"])
def test_the_api_that_a_token_is_for_is_sent(run, issuer, option):
    assert run(issuer.auth | {option: "https://shop.example/api"}).code == 0
    assert dict(parse_qsl(issuer.posts[0].body.decode()))[option] == "https://shop.example/api"
