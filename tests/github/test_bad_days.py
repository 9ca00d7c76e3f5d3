"""GitHub fails, the job is cancelled, or evalgate itself breaks: the status still ends, and the verdict stays."""

import itertools
import signal
import threading

import pytest

from tests.fakes.github import HEAD, refusal
from tests.fakes.server import Reset, Response
from tests.github.suites import SUITE, wrong_sum

SERVER_ERROR = refusal(502, "Bad Gateway", Retry_After=0)
RATE_LIMIT = refusal(403, "You have exceeded a secondary rate limit", Retry_After=0)


def failing(number, response, *, after_effect=False, for_good=False):
    """Fails the call of this number; `for_good`, every later one of its kind too."""
    calls, broken = itertools.count(), set()

    def trouble(request, answer):
        if next(calls) != number and (request.method, request.path) not in broken:
            return answer()
        if for_good:
            broken.add((request.method, request.path))
        if after_effect:
            answer()
        return response

    return trouble


def each_call_in_turn(runner, github, agent, response, **how):
    """Yields a red manual rerun, which finds its preview, for each call that it makes."""
    agent.reply = wrong_sum
    github.deploy(HEAD, agent.url)
    runner.checkout(HEAD)
    runner.run({"pr-number": 7}, runner.dispatch())
    calls = list(github.requests)
    assert len(calls) >= 18
    for number, call in enumerate(calls):
        github.comments.clear()
        github.statuses.clear()
        github.trouble = failing(number, response, **how)
        yield call, runner.run({"pr-number": 7}, runner.dispatch())


@pytest.mark.parametrize(("response", "after_effect"), [(RATE_LIMIT, False), (SERVER_ERROR, True)])
def test_one_failure_of_any_call_changes_nothing(runner, github, agent, response, after_effect):
    for call, result in each_call_in_turn(runner, github, agent, response, after_effect=after_effect):
        assert (result.code, github.states()[-1], result.said("warning")) == (1, "failure", []), call.path
        assert f"({result.outputs['report-url']})" in github.comment
        assert sum(each.run_id == result.run_id for each in github.artifacts) == 2


def test_a_call_that_takes_effect_but_never_says_so_leaves_one_comment(runner, github, agent):
    for call, result in each_call_in_turn(runner, github, agent, SERVER_ERROR, after_effect=True, for_good=True):
        # Without its pull request or preview, a run has nothing to evaluate.
        assert result.code == (1 if result.attempts else 3), call.path
        assert result.attempts or "/pulls/" in call.path or "/deployments" in call.path
        assert len(github.comments) <= 1
        assert github.states()[-1:] != ["pending"]


@pytest.mark.parametrize("spoiled", [Reset, Response("<html>Unicorn!"), Response('{"cut": ')])
def test_a_reply_that_is_lost_or_garbled_is_asked_for_again(runner, github, agent, spoiled):
    left = {"GET", "POST"}

    def trouble(request, answer):
        response = answer()
        if not request.path.endswith("/comments") or request.method not in left:
            return response
        left.remove(request.method)
        if spoiled is Reset:
            raise Reset
        return spoiled

    github.trouble = trouble
    assert runner.run({"url": agent.url}).code == 0
    assert "evalgate passed" in github.comment


def test_a_rate_limit_that_lasts_for_an_hour_is_not_waited_for(runner, github, agent):
    spent = refusal(403, "API rate limit exceeded", X_RateLimit_Remaining=0, X_RateLimit_Reset=2**33)
    github.trouble = lambda request, answer: spent if "/api/v3/" in request.path else answer()
    result = runner.run({"url": agent.url})
    assert result.code == 0
    assert all("rate limit" in warning for warning in result.said("warning"))
    assert len(result.said("warning")) == 2


def test_full_storage_costs_only_the_link(runner, github, agent):
    github.service.full = True
    result = runner.run({"url": agent.url})
    assert (result.code, github.states()[-1]) == (0, "success")
    assert "insufficient usage" in result.said("warning")[0]
    assert f"/actions/runs/{result.run_id})" in github.comment


def test_an_unforeseen_error_leaves_no_status_pending(runner, github, agent):
    nonsense = Response({"ok": True, "artifact_id": "not a number"})
    github.trouble = lambda request, answer: nonsense if request.path.endswith("FinalizeArtifact") else answer()
    result = runner.run({"url": agent.url})
    assert (result.code, github.states()) == (3, ["pending", "error"])
    assert "evalgate itself failed (ValueError)" in result.log
    assert len(result.attempts) == 2


@pytest.mark.parametrize(
    ("stage", "number", "code", "state"),
    [
        ("/deployments", signal.SIGTERM, 3, "error"),
        ("the agent", signal.SIGINT, 3, "error"),
        ("CreateArtifact", signal.SIGTERM, 0, "success"),
    ],
)
def test_a_cancelled_job_settles_its_status_wherever_it_waits(
    runner, github, agent, project, stage, number, code, state
):
    project.config(SUITE + "concurrency: 1")
    reached, over = threading.Event(), threading.Event()

    def hang_once(where):
        if where.endswith(stage) and not reached.is_set():
            reached.set()
            over.wait(120)

    github.trouble = lambda request, answer: hang_once(request.path) or answer()
    agent.reply = lambda message: (message == "hello" and hang_once("the agent")) or message
    github.deploy(HEAD, agent.url)
    step = runner.step().start()
    assert reached.wait(120)
    step.process.send_signal(number)
    result = step.finish()
    over.set()

    assert (result.code, github.states()) == (code, ["pending", state])
    assert "Traceback" not in result.log
    assert len(result.attempts) == {"/deployments": 0, "the agent": 1, "CreateArtifact": 2}[stage]
