"""GitHub fails, the job is cancelled, or evalgate itself breaks: the status still ends, and the verdict stays."""

import signal
import threading

import pytest

from tests.action.suites import SUITE
from tests.fakes.github import HEAD, refusal
from tests.fakes.server import Reset, Response

pytestmark = pytest.mark.slow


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
