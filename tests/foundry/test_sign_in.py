"""Each way to a token, and what each refusal says."""

import json
import os
import time

import pytest

from tests.fakes.foundry import CLIENT, SECRET, SUBJECT, TENANT, jwt
from tests.fakes.github import HEAD, GitHub
from tests.fakes.runner import Runner
from tests.fakes.server import Response

pytestmark = pytest.mark.slow

NO_OIDC = {"ACTIONS_ID_TOKEN_REQUEST_URL": "", "ACTIONS_ID_TOKEN_REQUEST_TOKEN": ""}


def test_one_exchange_serves_a_run_and_no_token_is_written(team, foundry):
    foundry.reply = lambda *_: " ".join([*foundry.tokens, *foundry.id_tokens])
    run = team.write(sync="auto").run()
    assert (run.code, len(foundry.exchanges)) == (0, 1)
    written = run.everything + run.file(f"foundry/{foundry.runs[0].id}.jsonl")
    assert not [token for token in (*foundry.tokens, *foundry.id_tokens) if token in written]


def test_a_run_that_outlives_its_token_gets_a_fresh_one_from_github(team, foundry):
    def advance(run):
        started, polled = (foundry.server.requests[at].headers["Authorization"] for at in (0, -1))
        run.status = "in_progress" if polled == started else "completed"

    foundry.token_lifetime_s = 1
    foundry.advance = advance
    assert team.write().run().code == 0
    assert [each["client_assertion"] for each in foundry.exchanges] == foundry.id_tokens
    assert len(foundry.id_tokens) > 1


def test_a_token_that_is_refused_before_its_time_is_replaced(team, foundry):
    foundry.fail("POST", "/evals", lambda answer: (answer(), foundry.tokens.clear())[0])
    assert team.write().run().code == 0
    assert (len(foundry.exchanges), len(foundry.runs)) == (2, 1)


def test_a_renewal_that_is_refused_ends_the_run_with_its_cause(team, foundry):
    foundry.token_lifetime_s = 1
    foundry.advance = lambda _: setattr(foundry, "subject", "another")
    run = team.write().run()
    assert run.code == 3
    assert "no federated credential" in run.log
    assert "may still be going" in run.log


def test_a_client_secret(team, foundry):
    assert team.write().run(env={"AZURE_CLIENT_SECRET": SECRET}).code == 0
    wrong = team.run(env={"AZURE_CLIENT_SECRET": "a-stale-secret"})
    assert (wrong.code, foundry.id_tokens) == (3, [])
    assert "AADSTS7000215" in wrong.log
    assert "a-stale-secret" not in wrong.everything


def test_a_federated_token_file(team, foundry, project):
    path = project.write("token", jwt(sub=SUBJECT, aud="api://AzureADTokenExchange") + "\n")
    assert team.write().run(env=NO_OIDC | {"AZURE_FEDERATED_TOKEN_FILE": str(path)}).code == 0
    absent = team.run(env=NO_OIDC | {"AZURE_FEDERATED_TOKEN_FILE": "absent"})
    assert absent.code == 3
    assert "Point AZURE_FEDERATED_TOKEN_FILE" in absent.log


def test_the_azure_cli_on_a_laptop(team, foundry, project):
    folder = project.folder / "bin"
    team.write()
    signed_out = project.run(env=foundry.reachable | {"PATH": str(folder)})
    assert signed_out.code == 3
    assert "az login" in signed_out.log
    reply = json.dumps({"accessToken": foundry.issue_token(), "expires_on": 4_000_000_000})
    project.write("bin/az", f"#!/bin/sh\necho '{reply}'\n").chmod(0o755)
    assert project.run(env=foundry.reachable | {"PATH": f"{folder}{os.pathsep}{os.defpath}"}).code == 0
    assert foundry.login.requests == []


def test_a_subject_mismatch_shows_the_subject_before_any_call(team, foundry, agent):
    foundry.subject = "repo:acme/shop:ref:refs/heads/main"
    run = team.write(target={"url": agent.url}, sync="auto").run()
    assert run.code == 3
    assert agent.requests == []
    assert foundry.server.requests == []
    assert f"`{SUBJECT}`" in run.manifest["stop"]["headline"]
    assert "add one with that subject" in run.manifest["stop"]["message"]
    assert foundry.id_tokens[0] not in run.everything


@pytest.mark.parametrize(("status", "message"), [(403, "id-token: write"), (502, "GitHub's status")])
def test_github_gives_no_token(team, foundry, status, message):
    foundry.fail("GET", "/oidc", Response(status=status))
    run = team.write().run()
    assert run.code == 3
    assert message in run.log


@pytest.fixture
def github(closing):
    return closing(GitHub())


def test_the_action_from_oidc_to_a_red_job_and_its_comment(team, foundry, github):
    foundry.subject = None
    foundry.score = lambda _, inputs: 2 if inputs["query"] == "question 1" else 5
    team.write(rows=4, sync="auto")
    inputs = {"azure-client-id": CLIENT, "azure-tenant-id": TENANT, "agent": "support:2"}
    result = Runner(github, team.project.folder).process(inputs, env=foundry.reachable)
    (run,), (comment,) = foundry.runs, github.comments
    assert (result.code, result.outputs["verdict"], result.outputs["failed"]) == (1, "failed", "1")
    assert [each["state"] for each in github.statuses] == ["pending", "failure"]
    assert [each["client_assertion"] for each in foundry.exchanges] == github.id_tokens
    assert run.request["name"] == f"acme/shop PR #7 {HEAD[:7]}"
    assert result.outputs["report-url"]
    for shown in ("faq/q1", "coherence", "4.25", "support:2", run.url, result.outputs["report-url"]):
        assert shown in comment["body"]
    assert not [token for token in (*foundry.tokens, *github.id_tokens) if token in result.everything]


def test_the_action_names_the_permission_or_input_that_is_missing(team, foundry, github):
    team.write()
    runner = Runner(github, team.project.folder)
    assert "`azure-tenant-id`" in runner.run({"azure-client-id": CLIENT}, env=foundry.reachable).log
    del github.permissions["id-token"]
    result = runner.run({"azure-client-id": CLIENT, "azure-tenant-id": TENANT}, env=foundry.reachable)
    assert result.code == 3
    assert "id-token: write" in github.comments[-1]["body"]


@pytest.mark.parametrize(("named", "asked"), [({"AZURE_TOKEN_CREDENTIALS": "ManagedIdentityCredential"}, 1), ({}, 0)])
def test_a_managed_identity_is_used_only_when_it_is_named(team, foundry, serve, named, asked):
    # App Service's form of it, which unlike a virtual machine's has an address that a test can choose.
    identity = serve(lambda _: Response({"access_token": foundry.issue_token(), "expires_on": int(time.time()) + 3600}))
    local = {"IDENTITY_ENDPOINT": identity.url, "IDENTITY_HEADER": "a-header"}
    assert team.write().run(env=local | named).code == 0
    assert [each.query["client_id"] for each in identity.requests] == ["the-client"] * asked
    assert len(foundry.exchanges) == 1 - asked


def test_the_endpoint_under_the_name_that_the_sdks_samples_use(team, foundry):
    env = {"AZURE_AI_FOUNDRY_PROJECT_ENDPOINT": "", "FOUNDRY_PROJECT_ENDPOINT": foundry.endpoint}
    assert team.write().run(env=env).code == 0
