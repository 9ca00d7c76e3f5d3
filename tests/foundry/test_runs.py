"""A paid run is started once, cancelled when abandoned, picked up on resume, and explained when it fails."""

import os
import signal

import pytest

from tests.fakes.foundry import refusal
from tests.fakes.server import Reset
from tests.foundry.team import CLOUD, COHERENT, DIRECT, last_attempts

pytestmark = pytest.mark.slow

BUSY = refusal(503, "ServiceUnavailable", retry_after=0)


def lost(answer):
    answer()
    raise Reset


def answered_with_an_error(answer):
    answer()
    return BUSY


def stop_lines(run):
    return run.manifest["stop"]["message"].splitlines()


@pytest.mark.parametrize("mishap", [lost, answered_with_an_error])
def test_a_lost_reply_to_a_create_starts_no_second_run(team, foundry, mishap):
    foundry.fail("POST", "/runs", mishap)
    assert team.write().run().code == 0
    assert len(foundry.calls("POST", "/runs")) == 1


def test_a_run_that_cannot_be_confirmed_is_found_by_resume(team, foundry):
    foundry.fail("POST", "/runs", lost)
    foundry.fail("GET", "/runs", BUSY, times=4)
    assert team.write().run().code == 3
    assert team.run("--resume").code == 0
    assert len(foundry.calls("POST", "/runs")) == 1


def test_a_throttled_create_is_sent_again_and_failed_polls_are_outlived(team, foundry):
    foundry.fail("POST", "/runs", refusal(429, "TooManyRequests", retry_after=0), times=2)
    foundry.fail("GET", r"/evalrun_\d+", BUSY, times=5)
    foundry.advance = lambda run: setattr(run, "status", "warming_up" if run.status == "queued" else "completed")
    assert team.write().run().code == 0
    assert len(foundry.runs) == 1


@pytest.mark.parametrize(("status", "calls"), [(400, 1), (401, 2), (503, 4)])
def test_the_kind_of_failure_decides_how_often_a_call_is_made(team, foundry, status, calls):
    foundry.fail("POST", "/evals", refusal(status, "Refused"))
    assert team.write().run().code == 3
    assert len(foundry.calls("POST", "/evals")) == calls


def test_a_failed_download_is_its_own_error_and_resume_pays_nothing_twice(team, foundry):
    foundry.page_rows = 2
    foundry.trouble = lambda request, answer: BUSY if "after" in request.query else answer()
    first = team.write(rows=3, target=CLOUD | {"agent": "support"}).run("--repeats", 2)
    assert first.code == 3
    assert "could not download the results" in first.log
    assert len(first.attempts) == 2
    foundry.trouble = lambda request, answer: answer()
    foundry.agents["support"]["4"] = {"kind": "prompt"}
    second = team.run("--repeats", 2, "--resume")
    assert (second.code, len(second.attempts), len(foundry.runs)) == (0, 6, 1)
    assert second.manifest["targets"][0]["location"] == "support:3"


def test_a_page_that_repeats_ends_the_download(team, foundry):
    foundry.page_rows = 1
    foundry.trouble = lambda request, answer: (request.query.pop("after", None), answer())[1]
    run = team.write(rows=3).run()
    assert run.code == 3
    assert "repeat a page" in run.log


def test_a_signal_cancels_the_run_and_resume_starts_another(team, foundry):
    def interrupt(run):
        if run.status == "queued":
            os.kill(os.getpid(), signal.SIGINT)
        run.status = "in_progress"

    finish, foundry.advance = foundry.advance, interrupt
    run = team.write().run()
    assert (run.code, foundry.runs[0].status) == (3, "canceled")
    assert "SIGINT" in run.summary
    foundry.advance = finish
    assert team.run("--resume").code == 0
    assert len(foundry.runs) == 2


def test_stored_answers_are_scored_on_resume_without_calling_the_agent(team, foundry, agent):
    foundry.fail("POST", "/runs", refusal(403, "PermissionDenied"), times=1)
    assert team.write(rows=3, target={"url": agent.url}).run().code == 3
    run = team.run("--resume")
    assert (run.code, len(agent.messages)) == (0, 3)
    assert all(attempt["regraded"] for attempt in last_attempts(run).values())


def test_a_failed_run_shows_its_details(team, foundry):
    def advance(run):
        detail = {"code": "ResourceNotFound", "target": "deployment", "message": "No deployment grader"}
        run.status, run.error = "failed", {"code": "EvalValidationFailed", "message": "Invalid", "details": [detail]}

    foundry.advance = advance
    run = team.write().run()
    what, advice = stop_lines(run)
    assert run.code == 3
    assert "No deployment grader" in what
    assert "agent" not in what + advice
    assert foundry.runs[0].url in run.summary


@pytest.mark.parametrize("target", [CLOUD, DIRECT, DIRECT | {"agent": "supprot"}])
def test_an_agent_that_is_not_found(team, foundry, target):
    del foundry.agents["support"]["3"]
    run = team.write(target=target).run()
    what, advice = stop_lines(run)
    assert (run.code, foundry.evals) == (3, {})
    assert f"agent `{target['agent']}` was not found" in what
    assert "Agents page" in advice


def test_an_agent_that_only_the_runs_validation_finds_missing(team, foundry):
    foundry.fail("GET", "/versions/9", refusal(403, "PermissionDenied"))
    what, _ = stop_lines(team.write().run("--agent", "support:9"))
    assert "agent `support:9` was not found" in what


@pytest.mark.parametrize(
    ("response", "advice"),
    [
        (refusal(403, "PermissionDenied", "request 404 was denied"), "Foundry User"),
        (refusal(429, "TooManyRequests", "slow down", retry_after=0), "quota"),
        (refusal(429, "TooManyRequests", "tomorrow", retry_after=86400), "quota"),
        (refusal(400, "QuotaExceeded", "none left"), "quota"),
        (refusal(400, "UserError", "id 403-404-429 is not found or forbidden"), "Correct what Foundry names"),
    ],
)
def test_errors_are_classified_by_status_and_code(team, foundry, response, advice):
    foundry.fail("POST", "/runs", response)
    run = team.write().run()
    lines = stop_lines(run)
    assert (run.code, len(lines)) == (3, 2)
    assert response.body["error"]["message"] in lines[0]
    assert advice in lines[1]


def test_one_failed_run_loses_no_other(team, foundry):
    foundry.advance = lambda run: setattr(run, "status", "failed" if "fluency" in run.criteria else "completed")
    evals = [{"id": name, "send": "Hi", "assert": [{"foundry": name}]} for name in ("fluency", "relevance")]
    run = team.write(evals=evals).run()
    assert run.dispositions == {"fluency": "infrastructure_failure", "relevance": "passed"}


@pytest.mark.parametrize("target", [CLOUD, DIRECT])
def test_a_regression_against_a_baseline_agent_takes_a_few_batches(team, foundry, target):
    foundry.reply = lambda message, whom: "garbled" if (message, whom) == ("question 2", "support:3") else "fine"
    foundry.score = lambda _, inputs: 1 if inputs["response"] == "garbled" else 5
    run = team.write(COHERENT, rows=8, target=target, gate={"mode": "regression"}).run("--baseline-agent", "support:2")
    assert run.code == 1
    assert [case["id"] for case in run.results["cases"] if case["change"] == "regressed"] == ["faq/q2"]
    assert len(foundry.runs) <= 10


def test_a_baseline_agent_that_is_gone_excuses_nothing(team, foundry):
    foundry.score = lambda *_: 1
    run = team.write(gate={"mode": "regression"}).run("--baseline-agent", "support:9")
    assert run.code == 1
    assert "`support:9` was not found" in run.log
