import pytest

from tests.action.suites import SUITE
from tests.fakes.agent import Agent
from tests.fakes.github import BASE, HEAD
from tests.fakes.server import Response

BRIEFLY = {"preview-timeout": 0.01}


@pytest.fixture
def staging(closing, project, runner):
    """An agent that the config names, and that would pass."""
    agent = closing(Agent())
    project.config(SUITE + f"target: {{url: '{agent.url}'}}")
    return agent


def test_a_deployment_that_appears_late_is_waited_for(runner, github, agent):
    changes = [
        lambda: None,
        lambda: github.deploy(HEAD, "", "in_progress"),
        lambda: github.update_deployment(github.deployments[0], "success", agent.url),
    ]

    def progress(request, answer):
        if request.path.endswith("/deployments"):
            changes.pop(0)()
        return answer()

    github.trouble = progress
    assert runner.run().code == 0
    assert agent.url.removeprefix("http://") in github.comment


@pytest.mark.parametrize(
    ("deployments", "said"),
    [
        ([], "no deployment of commit"),
        ([(BASE, "success", "Preview")], "no deployment of commit"),
        ([(HEAD, "success", "Preview"), (HEAD, "failure", "Preview")], "to `Preview` failed"),
        ([(HEAD, "success", "Preview"), (HEAD, None, "Preview")], "did not finish within 0.01 s: it is queued"),
        ([(HEAD, "inactive", "Preview")], "is inactive"),
        ([(HEAD, "success", "Preview – b"), (HEAD, "success", "Preview – a")], "`Preview – a`, `Preview – b`"),
        ([(HEAD, "success", "Storybook")], "It is deployed to `Storybook`"),
    ],
)  # fmt: skip
def test_only_this_commits_live_deployment_is_evaluated(runner, github, agent, staging, deployments, said):
    for commit, state, environment in deployments:
        github.deploy(commit, agent.url, state, environment)
    result = runner.run({"environment": "Preview", **BRIEFLY})
    assert (result.code, github.states(), agent.requests, staging.requests) == (3, ["pending", "error"], [], [])
    assert said in github.comment


@pytest.mark.parametrize(("url", "said"), [("", "has no `environment_url`"), ("preview.test", "is not a URL")])
def test_a_deployment_without_an_address_is_explained(runner, github, url, said):
    github.deploy(HEAD, url)
    assert runner.run(BRIEFLY).code == 3
    assert said in github.comment


def test_the_order_is_url_then_environment_then_config(runner, github, agent, staging, closing):
    given = closing(Agent())
    github.deploy(HEAD, agent.url, environment="Preview – web")
    github.deploy(HEAD, "", "failure", environment="Preview – docs")
    for inputs, called in [
        ({"url": given.url, "environment": "Preview – web"}, given),
        ({"environment": "preview - web"}, agent),
        ({}, staging),
    ]:
        assert not called.messages
        assert runner.run(inputs).code == 0
        assert len(called.messages) == 2


def test_an_empty_url_never_falls_back_to_the_configs(runner, github, agent, staging):
    assert runner.run({"url": "", "deadline": 0.01}).code == 3
    github.deploy(HEAD, agent.url)
    assert runner.run({"url": ""}).code == 0
    assert staging.requests == []


def test_netlifys_status_is_a_deployment(runner, github, agent):
    github.add_status(HEAD, "netlify/shop/deploy-preview", "pending", agent.url)
    assert runner.run(BRIEFLY).code == 3
    github.add_status(HEAD, "netlify/shop/deploy-preview", "success", agent.url)
    assert runner.run().code == 0
    del github.permissions["deployments"]
    assert runner.run({"environment": "netlify/shop/deploy-preview"}).code == 0


def test_the_jobs_own_environment_is_no_preview(runner, github, agent):
    github.deploy(HEAD, agent.url)
    own = github.deploy(HEAD, "", None, "secrets")
    github.update_deployment(own, "in_progress", log_url=f"{github.url}/acme/shop/actions/runs/9/job/1")
    assert runner.run(run_id=9).code == 0


def test_a_refused_read_names_the_permission(runner, github):
    del github.permissions["deployments"]
    assert runner.run().code == 3
    assert "`deployments: read`" in github.comment


def test_vercels_protection_is_named_and_its_bypass_goes_only_to_allowed_hosts(runner, github, agent, project, serve):
    wall = Response("<h1>Vercel Authentication</h1>", 401, {"Content-Type": "text/html"})
    header = "x-vercel-protection-bypass"
    preview = serve(lambda request: agent.answer(request) if request.headers[header] == "open-sesame" else wall)
    github.deploy(HEAD, preview.url)
    assert runner.run().code == 3
    assert header in github.comment

    for hosts, code in [("*.vercel.app", 2), ("127.0.0.1", 0)]:
        assert not any(request.headers[header] for request in preview.requests)
        project.config(SUITE + f"target: {{headers: {{{header}: '${{BYPASS}}'}}, allowed_hosts: ['{hosts}']}}")
        assert runner.run(env={"BYPASS": "open-sesame"}).code == code
