"""Each trigger finds the right commit, pull request and preview."""

import pytest

from tests.fakes.github import BASE, HEAD, sha


def deployment_status(runner, commit, url, state="success", environment="Preview"):
    deployment = {"id": 1, "sha": commit, "environment": environment}
    payload = {"deployment": deployment, "deployment_status": {"id": 2, "state": state, "environment_url": url}}
    return runner.event("deployment_status", payload, commit, ref="")


def vercel(runner, commit, url, stage="success"):
    sent = {"url": url, "environment": "preview", "git": {"sha": commit, "ref": "main"}, "project": {"name": "web"}}
    return runner.event("repository_dispatch", {"action": f"vercel.deployment.{stage}", "client_payload": sent})


def commented(runner, body="/evalgate", login="maintainer", **payload):
    comment = {"body": body, "user": {"login": login}, "author_association": "MEMBER"}
    issue = {"number": 7, "pull_request": {}}
    return runner.event("issue_comment", {"action": "created", "issue": issue, "comment": comment} | payload)


OF_THE_PULL_REQUEST = {
    "push": lambda runner, _: runner.push("feature"),
    "dispatch by branch": lambda runner, _: runner.dispatch("feature"),
    "deployment_status": lambda runner, url: deployment_status(runner, HEAD, url),
    "repository_dispatch": lambda runner, url: vercel(runner, HEAD, url),
    "issue_comment": lambda runner, _: commented(runner, "/evalgate please"),
    "pull_request_target": lambda runner, _: runner.event("pull_request_target", runner.pull_request().payload),
    "workflow_run": lambda runner, _: runner.event(
        "workflow_run", {"workflow_run": runner.github.add_run("pull_request", HEAD, "feature")}
    ),
}


@pytest.mark.parametrize("trigger", OF_THE_PULL_REQUEST)
def test_a_trigger_evaluates_the_pull_requests_head(runner, github, agent, trigger):
    if trigger not in ("deployment_status", "repository_dispatch"):  # these bring their own
        github.deploy(HEAD, agent.url)
    event = OF_THE_PULL_REQUEST[trigger](runner, agent.url)
    runner.checkout(BASE)
    refused = runner.run({}, event)
    assert (refused.code, github.statuses) == (2, [])
    assert "uses: actions/checkout" in refused.log

    runner.checkout(HEAD)
    result = runner.run({"environment": "Preview"}, event)
    assert (result.code, len(agent.messages), github.states(HEAD)) == (0, 2, ["pending", "success"])
    assert HEAD[:7] in github.comment


@pytest.mark.parametrize("trigger", ["push", "workflow_dispatch", "schedule"])
def test_without_a_pull_request_only_the_comment_is_left_out(runner, github, agent, trigger):
    agent.reply = lambda _: "no"
    event = runner.push() if trigger == "push" else runner.event(trigger)
    result = runner.run({"url": agent.url}, event)
    assert (result.code, github.states(BASE), github.comments) == (1, ["pending", "failure"], [])
    assert result.said("warning") == []


def test_every_pull_request_with_this_head_gets_the_comment(runner, github, agent):
    github.open_pull(8, HEAD)
    github.open_pull(9, HEAD)["state"] = "closed"
    runner.run({"url": agent.url}, runner.push("feature"))
    assert [each["number"] for each in github.comments] == [7, 8]


def test_a_push_is_gated_although_its_pull_request_cannot_be_looked_up(runner, github, agent):
    del github.permissions["pull-requests"]
    result = runner.run({"url": agent.url}, runner.push("feature"))
    assert (result.code, github.states()[-1]) == (0, "success")
    [warning] = result.said("warning")
    assert "pull-requests: read" in warning


def test_a_merge_queue_gets_the_status_and_no_comment(runner, github, agent):
    queued, ref = sha("queued"), f"refs/heads/gh-readonly-queue/main/pr-7-{BASE}"
    github.parents[queued] = [BASE, HEAD]
    group = {"head_sha": queued, "head_ref": ref, "base_ref": "refs/heads/main"}
    result = runner.run({"url": agent.url}, runner.event("merge_group", {"merge_group": group}, queued, ref))
    assert (github.states(queued), github.comments) == (["pending", "success"], [])
    assert result.manifest["origin"]["pull_request"] == 7


IGNORED = {
    "another comment": lambda runner, _: commented(runner, "try /evalgate"),
    "another command": lambda runner, _: commented(runner, "/evalgates"),
    "no write access": lambda runner, _: commented(runner, login="outsider"),
    "an edit": lambda runner, _: commented(runner, action="edited"),
    "an issue": lambda runner, _: commented(runner, issue={"number": 7}),
    "a deleted branch": lambda runner, _: runner.event("push", {"deleted": True, "after": "0" * 40}),
    "a pending deployment": lambda runner, url: deployment_status(runner, HEAD, url, "in_progress"),
    "another environment": lambda runner, url: deployment_status(runner, HEAD, url, environment="Storybook"),
    "a pending dispatch": lambda runner, url: vercel(runner, HEAD, url, "pending"),
}


@pytest.mark.parametrize("trigger", IGNORED)
@pytest.mark.parametrize("command", ["run", "merge"])
def test_an_event_that_is_not_for_us_runs_and_posts_nothing(runner, github, agent, trigger, command):
    runner.checkout(HEAD)
    inputs = {"url": agent.url, "environment": "Preview", "command": command}
    result = runner.run(inputs, IGNORED[trigger](runner, agent.url))
    assert (result.code, result.outputs, agent.requests, github.statuses, github.comments) == (0, {}, [], [], [])
    assert "Nothing to do" in result.said("notice")[0]


def test_the_event_of_a_failed_deployment_is_inconclusive_even_with_a_url(runner, github, agent):
    result = runner.run({"url": agent.url}, deployment_status(runner, HEAD, agent.url, "failure"))
    assert (result.code, github.states()[-1], agent.requests) == (3, "error", [])


def test_a_dispatched_commit_must_be_a_whole_sha(runner, github, agent):
    result = runner.run({}, vercel(runner, "../../user", agent.url))
    assert (result.code, github.statuses) == (2, [])


def test_an_event_that_names_no_default_branch_asks_for_it(runner, github, agent):
    event = runner.event("push", {"repository": None, "after": BASE})
    assert (runner.run({"url": agent.url}, event).code, github.states(BASE)) == (0, ["pending", "success"])
    assert "/api/v3/repos/acme/shop" in [each.path for each in github.requests]
