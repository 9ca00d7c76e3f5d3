"""Every trigger, from Octokit's example payloads. Their URLs point at the real GitHub, and none may be followed."""

import json
import re
from functools import cache

import pytest

from tests.action.suites import SUITE
from tests.fakes.github import GitHub, sha
from tests.fakes.runner import Event, Runner
from tests.interop.parts import installed

MERGE, TIP, HEAD = map(sha, ("example merge", "example tip", "example head"))


@cache
def _index():
    return installed("webhooks/node_modules/@octokit/webhooks-examples/api.github.com/index.json").read_text("utf-8")


@pytest.fixture
def examples(serve):
    """An event's payloads, with each URL turned to a server that must never be called."""
    trap = serve(None)

    def of(name):
        [event] = [each for each in json.loads(_index()) if each["name"] == name]
        return json.loads(re.sub(r"https?://[\w.-]+", trap.url, json.dumps(event["examples"])))

    yield of
    assert trap.requests == []


@pytest.fixture
def play(project, agent):
    """Runs one payload against a GitHub where `commit` is deployed, and is the head of `pull` if there is one."""
    project.config(SUITE)

    def run(name, payload, commit, *, pull=None, branch="feature", github_sha=TIP, ref=None, inputs=None):
        default = payload["repository"]["default_branch"]
        with GitHub() as github:
            github.repository.update(payload["repository"])
            github.pulls.clear()
            github.parents |= {TIP: [], commit: [TIP]}
            github.branches = {default: TIP if pull else commit, "main": TIP if pull else commit}
            if pull:
                github.open_pull(pull, commit, branch=branch, base=default)
            github.collaborators["Codertocat"] = "admin"
            github.deploy(sha("some other commit"), "http://127.0.0.1:1")
            github.deploy(commit, agent.url)
            runner = Runner(github, project.folder)
            runner.checkout(commit)
            agent.requests.clear()
            ref = f"refs/heads/{default}" if ref is None else ref
            result = runner.run(inputs, Event(name, payload, github_sha, ref))
        assert result.code == 0, result.log
        if not result.outputs:
            assert (github.statuses, github.comments, agent.requests) == ([], [], [])
            return "ignored"
        assert [(each["sha"], each["state"]) for each in github.statuses] == [(commit, "pending"), (commit, "success")]
        assert (len(agent.messages), result.said("warning")) == (2, [])
        return [each["number"] for each in github.comments]

    return run


@pytest.mark.parametrize("name", ["pull_request", "pull_request_target"])
def test_pull_request(examples, play, name):
    by_action = {each["action"]: each for each in examples("pull_request")}
    for action in ("opened", "synchronize", "reopened", "ready_for_review", "labeled"):
        pull = by_action[action]["pull_request"]
        where = {"github_sha": MERGE, "ref": f"refs/pull/{pull['number']}/merge"} if name == "pull_request" else {}
        assert play(name, by_action[action], pull["head"]["sha"], pull=pull["number"], **where) == [pull["number"]]


def test_push(examples, play):
    for payload in examples("push"):
        commit = (payload["head_commit"] or {"id": TIP})["id"]
        outcome = play("push", payload, commit, github_sha=commit, ref=payload["ref"])
        assert outcome == ("ignored" if payload["deleted"] else [])


def test_workflow_dispatch(examples, play):
    for payload in examples("workflow_dispatch"):
        assert play("workflow_dispatch", payload, HEAD, pull=5, inputs={"pr-number": 5}) == [5]
        assert play("workflow_dispatch", payload, HEAD, pull=5, github_sha=HEAD, ref="refs/heads/feature") == [5]


def test_deployment_status(examples, play):
    for payload in examples("deployment_status"):
        commit, state = payload["deployment"]["sha"], payload["deployment_status"]["state"]
        outcome = play("deployment_status", payload, commit, pull=5, github_sha=commit, ref="")
        assert outcome == ([5] if state == "success" else "ignored")


def test_issue_comment(examples, play):
    for payload in examples("issue_comment"):
        number = payload["issue"]["number"]
        assert play("issue_comment", payload, HEAD, pull=number) == "ignored"
        # All of the examples are remarks on issues.
        payload["issue"]["pull_request"] = {}
        payload["comment"]["body"] = "/evalgate"
        outcome = play("issue_comment", payload, HEAD, pull=number)
        assert outcome == ([number] if payload["action"] == "created" else "ignored")


def test_merge_group(examples, play):
    for payload in examples("merge_group"):
        commit, ref = payload["merge_group"]["head_sha"], payload["merge_group"]["head_ref"]
        assert play("merge_group", payload, commit, github_sha=commit, ref=ref) == []


def test_workflow_run(examples, play):
    for payload in examples("workflow_run"):
        run = payload["workflow_run"]
        assert play("workflow_run", payload, run["head_sha"]) == []
        assert play("workflow_run", payload, run["head_sha"], inputs={"command": "publish"}) == "ignored"


def test_repository_dispatch(examples, play):
    for payload in examples("repository_dispatch"):
        assert play("repository_dispatch", payload, HEAD, github_sha=HEAD) == []
        payload["client_payload"] = {"sha": HEAD}
        assert play("repository_dispatch", payload, HEAD, pull=5) == [5]
