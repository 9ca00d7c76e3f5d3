import pytest

from evalgate.suite.recording import repeats_of_only_baseline
from tests.action.suites import REGRESSION, wrong_sum
from tests.fakes.agent import Agent
from tests.fakes.github import BASE, FORK, HEAD, sha
from tests.fakes.server import Response
from tests.github.test_events import deployment_status, vercel

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_regression_mode(runner, project):
    project.config(REGRESSION)


def baselines(github):
    return [each for each in github.artifacts if each.name == "evalgate-baseline"]


def baseline_commit(result):
    return result.manifest["baseline"] and result.manifest["baseline"]["origin"]["commit"]


def test_the_base_branch_records_a_baseline_that_excuses_its_known_failures(runner, github, agent):
    agent.reply = wrong_sum
    assert runner.run({"url": agent.url}).code == 1
    assert "To record a baseline, run this workflow on `main`" in github.comment

    assert runner.run({"url": agent.url}, runner.push()).code == 0
    assert len(agent.messages) == 2 + 2 * 25
    assert (github.states(BASE, "evalgate (baseline)"), github.states(BASE)) == (["pending", "success"], [])

    excused = runner.run({"url": agent.url})
    assert (excused.code, baseline_commit(excused), excused.said("error")) == (0, BASE, [])
    agent.reply = lambda _: "no"
    broken = runner.run({"url": agent.url})
    assert broken.code == 1
    assert [message.partition(":")[0] for message in broken.said("error")] == ["greeting"]
    assert len(baselines(github)) == 1


def test_a_pull_request_takes_the_nearest_before_its_merge_base_and_the_trend_grows(runner, github, agent):
    runner.run({"url": agent.url}, runner.push())
    recorded = github.commit("recorded")
    runner.run({"url": agent.url}, runner.push())
    github.commit("never recorded")
    github.open_pull(8, sha("eight"), branch="eight")
    later = github.commit("later")
    newest = runner.run({"url": agent.url}, runner.push())

    assert [point["commit"] for point in newest.manifest["trend"]] == [BASE, recorded]
    assert baseline_commit(runner.run({"url": agent.url}, runner.pull_request(8))) == recorded
    baselines(github)[0].expired = True
    baselines(github)[1].content = b"damaged"
    assert baseline_commit(runner.run({"url": agent.url}, runner.pull_request(8))) == later


@pytest.mark.parametrize(
    "trigger",
    [
        lambda runner, _: runner.event("schedule"),
        lambda runner, _: runner.dispatch(),
        lambda runner, url: deployment_status(runner, BASE, url, environment="Production"),
        lambda runner, url: vercel(runner, BASE, url),
    ],
)
def test_any_trigger_records_it(runner, github, agent, trigger):
    runner.run({"url": agent.url}, trigger(runner, agent.url))
    assert len(baselines(github)) == 1


def test_any_branch_that_pull_requests_aim_at_is_a_base_branch(runner, github, agent):
    release = github.commit("release", "release")
    runner.run({"url": agent.url}, runner.push("release"))
    assert baselines(github) == []
    github.open_pull(8, sha("fix"), branch="fix", base="release")
    runner.run({"url": agent.url}, runner.push("release"))
    assert baseline_commit(runner.run({"url": agent.url}, runner.pull_request(8))) == release
    assert baseline_commit(runner.run({"url": agent.url})) is None


def test_no_partial_or_inconclusive_run_and_no_pull_requests_becomes_one(runner, github, agent):
    runner.run({"url": agent.url, "tag": "smoke"}, runner.push())
    runner.run({"url": agent.url, "pr-number": 7, "allow-base-checkout": True}, runner.dispatch())
    runner.run({"preview-timeout": 0.01}, runner.push())
    agent.reply = lambda message: Response("down", 500) if message == "4" else message
    assert runner.run({"url": agent.url}, runner.push()).code == 3
    assert baselines(github) == []
    assert github.states(BASE, "evalgate (baseline)") == ["pending", "error"] * 2


def test_a_second_attempt_replaces_the_first_ones(runner, github, agent):
    runner.run({"url": agent.url}, runner.push(), run_id=9)
    again = runner.run({"url": agent.url}, runner.push(), run_id=9, attempt=2)
    [stored] = baselines(github)
    assert stored.files["attempts.jsonl"].decode() == again.file("attempts.jsonl")


@pytest.mark.parametrize(
    ("event", "commit", "branch", "repository"),
    [("push", BASE, "main", FORK), ("pull_request_target", BASE, "main", None), ("push", HEAD, "feature", None)],
)
def test_an_impostor_excuses_nothing(runner, github, agent, event, commit, branch, repository):
    agent.reply = wrong_sum
    runner.run({"url": agent.url}, runner.push())
    baselines(github)[0].run_id = github.add_run(event, commit, branch, head_repository=repository)["id"]
    assert runner.run({"url": agent.url}).code == 1


def test_a_dispatch_that_evaluated_a_pull_request_excuses_nothing(runner, github, agent):
    agent.reply = wrong_sum
    runner.run({"url": agent.url, "pr-number": 7, "allow-base-checkout": True, "repeats": 5}, runner.dispatch())
    github.artifacts[-1].name = "evalgate-baseline"
    assert runner.run({"url": agent.url}).code == 1


def test_a_refused_read_is_inconclusive_in_regression_mode_alone(runner, github, agent, project):
    del github.permissions["actions"]
    assert (runner.run({"url": agent.url}).code, agent.requests) == (3, [])
    assert "`actions: read`" in github.comment
    project.config(REGRESSION.replace("regression", "all"))
    assert runner.run({"url": agent.url}).code == 0


def test_baseline_environment_names_the_base_branchs_deployment(runner, github, agent, closing):
    production = closing(Agent(wrong_sum))
    agent.reply = wrong_sum
    github.deploy(BASE, production.url, environment="Production")
    github.deploy(HEAD, agent.url)
    inputs = {"environment": "Preview", "baseline-environment": "Production"}

    live = runner.run(inputs)
    assert (live.code, live.manifest["baseline"]["kind"]) == (0, "live")
    assert runner.run(inputs, runner.push()).manifest["targets"][0]["url"] == production.url
    assert runner.run(inputs).manifest["baseline"]["kind"] == "stored"


def test_a_pull_request_is_never_its_own_live_baseline(runner, github, agent):
    agent.reply = wrong_sum
    github.deploy(HEAD, agent.url)
    assert runner.run({"baseline-environment": "Preview"}).code == 1
    assert "no live deployment of a commit of `main`" in github.comment


@pytest.mark.parametrize(
    ("inputs", "repeats"),
    [
        ({}, 25),
        ({"baseline": "auto", "baseline-url": "http://127.0.0.1:9"}, 5),
        ({"max-calls": "100"}, 5),
        ({"repeats": "7"}, 7),
    ],
)
def test_a_recording_has_more_repeats_only_where_it_will_be_the_only_baseline(runner, agent, inputs, repeats):
    recorded = runner.run({"url": agent.url, **inputs}, runner.push())
    assert recorded.code == 0
    assert {planned["repeats"] for planned in recorded.manifest["evals"]} == {repeats}


@pytest.mark.parametrize(("cases", "repeats"), [(1, 25), (20, 25), (30, 17), (100, 5), (5000, 5)])
def test_the_only_baseline_has_500_trials(cases, repeats):
    assert repeats_of_only_baseline(cases) == repeats
