import itertools
from xml.etree import ElementTree

import pytest

from tests.fakes.agent import Agent
from tests.fakes.server import Response
from tests.suites import numbered, one, suite


def test_a_wrong_answer_fails_once_and_the_comment_says_what_came_back(project, agent):
    agent.reply = lambda _: "5"
    project.config(suite(agent, one("What is 2 + 2?")))
    run = project.run()
    assert (run.code, len(agent.posts)) == (1, 1)
    assert run.results["reasons"] == ["1 of 1 case failed"]
    assert "failed: 1 of 1 case failed" in run.summary.splitlines()[0]
    assert all(part in run.summary for part in ('`to equal "4"`', "`5`", "What is 2 + 2?", "--filter one"))


@pytest.mark.parametrize(
    ("evals", "flags", "message"),
    [
        ([], [], "has no evals"),
        ([{"id": "a", "dataset": "empty.jsonl", "assert": ["succeeded"]}], [], "empty.jsonl"),
        ([one(tags=["smoke"])], ["--tag", "smok"], "Did you mean `smoke`?"),
        ([one()], ["--filter", "zzz"], "`zzz`"),
        ([one(repeats=0)], [], "`repeats` is `0`"),
        ([one()], ["--repeats", "0"], "--repeats is `0`"),
    ],
)
def test_nothing_to_run_is_invalid(project, agent, evals, flags, message):
    project.write("empty.jsonl", "\n")
    project.config(suite(agent) | {"evals": evals})
    run = project.run(*flags)
    assert (run.code, agent.requests) == (2, [])
    assert message in run.log
    assert "nothing would run" in run.log


def test_an_invalid_run_leaves_no_earlier_verdict_standing(project, agent):
    project.config(suite(agent))
    assert project.run().code == 0
    run = project.run("--tag", "absent")
    assert run.results["verdict"] == "invalid"
    assert ElementTree.fromstring(run.file("junit.xml")).get("errors") == "1"


def test_a_pass_rate_cannot_outvote_an_outage(project, agent):
    agent.reply = lambda text: text if text == "0" else Response("oops", 500)
    project.config(suite(agent, numbered(project, 10), gate={"min_pass_rate": 0.1}, retries=0))
    run = project.run()
    assert (run.code, run.results["verdict"]) == (3, "inconclusive")
    assert "1 of 10 graded" in run.summary.splitlines()[0]


@pytest.mark.parametrize(
    ("wrong", "down", "gate", "critical", "code"),
    [
        (1, 0, {}, False, 1),
        (1, 0, {"min_pass_rate": 0.9}, False, 0),
        (2, 0, {"min_pass_rate": 0.9}, False, 1),
        (1, 0, {"min_pass_rate": 0.9}, True, 1),
        (1, 1, {}, False, 1),
        (0, 1, {"max_infrastructure_rate": 0.1}, False, 0),
        (0, 2, {"max_infrastructure_rate": 0.1}, False, 3),
        (0, 1, {"max_infrastructure_rate": 0.1}, True, 3),
        (0, 10, {"max_infrastructure_rate": 1}, False, 3),
        (3, 0, {"min_pass_rate": 0, "thresholds": {"equals": ">=0.7"}}, False, 0),
        (3, 0, {"min_pass_rate": 0, "thresholds": {"equals": ">0.7"}}, False, 1),
        (0, 0, {"thresholds": {"total_tokens": "<=150"}}, False, 0),
        (0, 0, {"thresholds": {"total_tokens": 149}}, False, 1),
        (0, 0, {"thresholds": {"latency_p95_s": "<=0"}}, False, 1),
        (0, 0, {"thresholds": {"equal": ">=1"}}, False, 2),
        (0, 0, {"thresholds": {"equals": ">=90"}}, False, 2),
        (0, 0, {"thresholds": {"total_cost_usd": "<=1"}}, False, 2),
    ],
)
def test_the_gate_on_ten_cases(project, agent, wrong, down, gate, critical, code):
    agent.reply = lambda text: "no" if int(text) < wrong else Response("", 400) if int(text) < wrong + down else text
    project.config(suite(agent, numbered(project, 10, critical=critical), gate=gate))
    assert project.run().code == code


def test_a_threshold_that_goes_unmeasured_is_inconclusive(project, agent):
    agent.reply = lambda _: Response({"choices": [{"message": {"content": "4"}}]})
    project.config(suite(agent, gate={"thresholds": {"total_tokens": "<=100"}}))
    run = project.run()
    assert (run.code, run.results["reasons"]) == (3, ["`total_tokens` has a threshold, but was not measured"])


def test_a_soft_miss_is_shown_and_gates_only_under_strict(project, agent):
    project.config(suite(agent, one("4", {"equals": "4"}, {"contains": "please", "soft": True})))
    run = project.run()
    assert run.code == 0
    assert 'to contain "please"' in run.summary
    assert project.run("--strict").code == 1


def test_a_suite_of_soft_checks_needs_a_threshold(project, agent):
    polite = one("4", {"contains": "please", "soft": True, "name": "polite"})
    project.config(suite(agent, polite))
    assert "could not fail" in project.run().log
    project.config(suite(agent, polite, gate={"thresholds": {"polite": ">=0.5"}}))
    assert project.run().results["reasons"] == ["`polite` is 0, but must be >= 0.5"]


def test_repeats_are_trials_and_show_flakiness(project, agent):
    answers = itertools.cycle("45")
    agent.reply = lambda _: next(answers)
    project.config(suite(agent))
    run = project.run("--repeats", 4)
    [case] = run.results["cases"]
    assert (run.code, len(agent.posts), case["trials"], case["passes"]) == (1, 4, 4, 2)
    assert "flaky" in run.summary
    assert "2 of 4" in run.summary


def test_skips_are_not_passes(project, agent):
    project.config(suite(agent, one(), one(id="b", skip="later")))
    assert project.run().code == 0
    project.config(suite(agent, one(), one(id="b", skip="later"), one(id="c", skip="later")))
    assert project.run().code == 3


def test_tags_and_filter_select(project, agent):
    project.config(suite(agent, numbered(project, 12, tags="big"), one(tags=["smoke"]), one(id="other")))
    assert len(project.run("--tag", "smoke", "--tag", "big").dispositions) == 13
    assert list(project.run("--filter", "rows/1").dispositions) == ["rows/1"]
    assert list(project.run("--filter", "ws/1").dispositions) == ["rows/1", "rows/10", "rows/11"]
    assert "evalgate (tag smoke)" in project.run("--tag", "smoke").summary


def test_each_target_is_graded_apart(project, agent, closing):
    other = closing(Agent(lambda _: "5"))
    project.config({"targets": {"old": {}, "new": {"url": "${UNSET}"}}, "evals": [one(), one(id="b", target="old")]})
    run = project.run("--url", f"old={agent.url}", "--url", f"new={other.url}")
    assert [(case["id"], case["target"], case["passes"]) for case in run.results["cases"]] == [
        ("one", "old", 1),
        ("one", "new", 0),
        ("b", "old", 1),
    ]
    assert "must name one of several" in project.run("--url", agent.url).log


def test_junit_keeps_failures_apart_from_errors_and_stays_xml(project, agent):
    agent.reply = {"0": "0", "1": "<a>\x00\x1b]]>\ud800", "2": Response("<b>", 400)}.get
    project.config(suite(agent, numbered(project, 3)))
    root = ElementTree.fromstring(project.run().file("junit.xml"))
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [[child.tag for child in case] for case in root.iter("testcase")] == [[], ["failure"], ["error"]]
