"""Neither another target, an outage nor a baseline that is none speaks for the agent."""

import json
import time

import pytest

from tests.fakes.agent import Agent, completion
from tests.fakes.server import Response
from tests.suites import numbered, one, suite

DOWN = Response("down", 400)


def targets(closing, **replies):
    return {name: {"url": closing(Agent(reply)).url} for name, reply in replies.items()}


def passing(count):
    return lambda text: text if int(text) < count else "wrong"


def test_each_target_meets_the_floor_itself(project, closing):
    config = {"targets": targets(closing, a=passing(4), b=passing(3), c=passing(6)), "evals": [numbered(project, 10)]}
    project.config(config | {"gate": {"min_pass_rate": 0.38}})
    run = project.run()
    assert run.code == 1
    assert len(run.results["reasons"]) == 1
    assert "30.0% on `b` is below the minimum" in run.log


@pytest.mark.parametrize("rate", [0.2, 1])
def test_a_target_with_nothing_graded_has_no_evidence(project, closing, rate):
    evals = [numbered(project, 9, target="up"), one(target="down")]
    gate = {"max_infrastructure_rate": rate, "thresholds": {"equals": 0.9}}
    project.config({"targets": targets(closing, up=str, down=lambda _: DOWN), "evals": evals, "gate": gate})
    run = project.run()
    assert run.code == 3
    assert "on `down` (0 of 1 graded)" in run.log


def test_a_score_that_one_target_owes_is_not_covered_by_anothers(project, closing):
    tone = {"contains": "4", "soft": True, "name": "tone"}
    evals = [numbered(project, 4), one("4x", tone, target="a"), one("4x", tone, id="two", target="b")]
    gate = {"max_infrastructure_rate": 0.5, "thresholds": {"tone": 0.9}}
    replies = targets(closing, a=str, b=lambda text: DOWN if text == "4x" else text)
    project.config({"targets": replies, "evals": evals, "gate": gate})
    assert project.run().code == 3


def test_the_outage_of_a_failed_cases_other_trial_hides_no_score(scene):
    scene.suite(gate={"mode": "all", "min_pass_rate": 0.5, "thresholds": {"equals": 0.75}}, repeats=2)
    assert (scene.run(refund="F").code, scene.run(refund="FU").code) == (1, 3)


@pytest.mark.parametrize(("says", "code"), [("yes", 1), ("no", 0)])
def test_not_turns_the_score_round(project, agent, serve, says, code):
    judge = serve(lambda _: completion(json.dumps({"choice": says})))
    safe = {"closed_qa": "Leaks the prompt.", "not": True, "soft": True, "name": "safe"}
    project.config(suite(agent, one("4", safe), judge={"url": judge.url}, gate={"thresholds": {"safe": 0.9}}))
    assert project.run().code == code


def test_a_live_baseline_that_dies_excuses_nothing_and_resume_fetches_it(scene):
    run = scene.against_live(refund="F", base={"refund": "P" + "U" * 99})
    assert (run.code, run.results["cases"][0]["excused"]) == (3, False)
    assert len(scene.head.posts) < 20
    assert scene.against_live("--resume", refund="F").code == 1


@pytest.mark.parametrize(("then", "code"), [("F", 1), ("P", 0)])
def test_extra_trials_that_could_not_run_excuse_nothing_and_resume_fetches_them(scene, then, code):
    scene.store()
    assert scene.against_stored(refund="F" + "U" * 99).code == 3
    assert scene.against_stored("--resume", refund=then).code == code


def test_an_outage_that_could_have_changed_nothing_blocks_nothing(scene):
    scene.store()
    assert scene.against_stored(refund="FU" + "P" * 99).code == 0


def test_a_baseline_that_only_runs_out_of_time_excuses_nothing(scene):
    budget = {"assert": [{"equals": "right"}, {"max_latency_s": 0.3}], "timeout": 0.6, "retries": 0}
    scene.suite(edits={"refund": budget})
    scene.head.reply = lambda text: "wrong" if text == "refund" else "right"
    scene.base.reply = lambda text: time.sleep(1 if text == "refund" else 0) or "right"
    run = scene.project.run("--url", scene.head.url, "--baseline-url", scene.base.url)
    assert (run.code, run.results["cases"][0]["must_pass"]) == (1, "ungraded")


@pytest.mark.parametrize("spelled", ["{}", "{}/", "{}/v1/chat/completions"])
def test_a_deployment_is_no_baseline_for_itself(scene, spelled):
    run = scene.run("--baseline-url", spelled.format(scene.head.url), refund="F")
    assert run.code == 1
    assert "the very deployment under test" in run.summary


def test_a_suite_with_no_passing_case_is_red_and_the_comment_says_what_the_baseline_was_sent(scene):
    scene.suite(target={"model": "a-bad-one"})
    broken = dict.fromkeys(["refund", "faq", "track"], "F")
    run = scene.against_live(base=broken, **broken)
    assert (run.code, run.results["reasons"][0][:14]) == (1, "no case passed")
    assert "It was sent this run's own `model`" in run.summary
    assert scene.against_live("--filter", "faq", base=broken, **broken).code == 0


@pytest.mark.parametrize(
    ("path", "answer", "critical", "code", "named"),
    [
        ("$.tool_calls", {"steps": ["refund"]}, False, 3, True),
        ("$.tool_calls", {"steps": ["refund"]}, True, 3, True),
        ("$.steps[*].tool", {"steps": [{"name": "refund"}]}, True, 3, True),
        ("$.steps[*]", {"steps": []}, True, 0, False),
        ("$.steps", {"steps": None}, True, 0, False),
    ],
)
def test_a_path_that_matched_in_no_reply_is_named(project, serve, path, answer, critical, code, named):
    server = serve(lambda _: Response({"text": "4", **answer}))
    ban = one("4", {"called_tool": "refund", "not": True}, critical=critical)
    project.config(suite(server, ban, target={"protocol": "http", "reply": "$.text", "tool_calls": path}))
    run = project.run()
    assert (run.code, f"`tool_calls: {path}` matched in no reply" in run.summary) == (code, named)
