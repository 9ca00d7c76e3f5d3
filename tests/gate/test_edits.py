"""A changed exam is told in the first line, and never blocks."""

import pytest

from tests.action.suites import REGRESSION
from tests.checks.test_judged import verdict
from tests.fakes.agent import Agent
from tests.fakes.github import HEAD

NONE = {"removed": [], "edited": [], "skipped": [], "rules": [], "files": []}


def first_line(run):
    return run.summary.splitlines()[0]


def test_an_unchanged_or_larger_or_narrowed_suite_says_nothing(scene):
    scene.store()
    scene.suite("refund faq track more", gate={"min_pass_rate": 0.5}, edits={"faq": {"critical": True}})
    for run in (scene.against_stored(), scene.against_stored("--filter", "faq")):
        assert (run.results["suite_changes"], "suite changed" in run.everything.lower()) == (NONE, False)


@pytest.mark.parametrize("live", [False, True])
def test_removed_edited_and_skipped_cases_are_named(scene, live):
    scene.suite("refund faq track a b")
    scene.store()
    scene.suite("faq track a b", edits={"faq": {"assert": [{"contains": "r"}]}, "track": {"skip": "later"}})
    run = scene.against_stored(*(["--baseline-url", scene.base.url] if live else []))
    assert (run.code, run.results["suite_changes"]) == (
        0,
        NONE | {"removed": ["refund"], "edited": ["faq"], "skipped": ["track"]},
    )
    assert "(the suite changed: 1 case removed, 1 case edited, 1 case newly skipped)" in first_line(run)
    assert "- Removed: `refund`.\n- Edited: `faq`.\n- Newly skipped: `track`." in run.summary
    assert " new" not in run.summary.replace("newly", "")
    assert run.results["cases"][0]["change"] == "unchanged"


def test_a_row_whose_expected_value_was_edited_is_not_called_new(project, agent):
    rows = {"id": "rows", "dataset": "rows.csv", "assert": [{"contains": "{{ expected }}"}]}
    project.config({"target": {"url": agent.url}, "evals": [rows], "gate": {"mode": "regression"}})
    project.write("rows.csv", "input,expected\none,one\ntwo,two")
    project.run("--out", "base")
    project.write("rows.csv", "input,expected\none,one\ntwo,2")
    run = project.run("--baseline", "base")
    assert run.results["suite_changes"] == NONE | {"edited": [run.results["cases"][1]["id"]]}
    assert run.code == 1
    assert "edited" in run.summary
    assert "new" not in run.summary


@pytest.mark.parametrize(
    ("before", "now", "rule"),
    [
        ({"min_pass_rate": 0.9}, {}, "`min_pass_rate` is unset, and was 0.9."),
        ({"mode": "all"}, {"mode": "all", "min_pass_rate": 0.9}, "`min_pass_rate` is 0.9, and was unset."),
        ({"mode": "all"}, {}, "`mode` is regression, and was all."),
        ({}, {"max_infrastructure_rate": 0.5}, "`max_infrastructure_rate` is 0.5, and was 0."),
        ({}, {"false_alarm": 1e-9}, "`false_alarm` is 1e-09, and was 0.05."),
        ({}, {"max_extra_trials": 0}, "`max_extra_trials` is 0, and was unset."),
        (
            {"thresholds": {"equals": 0.9}},
            {"thresholds": {"equals": 0.5}},
            "The threshold on `equals` is >=0.5, and was >=0.9.",
        ),
        ({"thresholds": {"latency_p95_s": 60}}, {}, "The threshold on `latency_p95_s` is gone, and was <=60."),
        (
            {"watch": {"total_tokens": "5%"}},
            {"watch": {"total_tokens": "50%"}},
            "`total_tokens` may worsen by 50%, and could by 5%.",
        ),
        ({"watch": {"total_tokens": "5%"}}, {}, "`total_tokens` is no longer watched."),
    ],
)
def test_a_looser_rule_is_told_and_a_tighter_one_is_not(scene, before, now, rule):
    for then, here, rules in ((before, now, [rule]), (now, before, [])):
        scene.suite("faq", gate=then)
        scene.store(repeats=1)
        scene.suite("faq", gate=here)
        run = scene.against_stored()
        assert (run.code, run.results["suite_changes"]["rules"], "looser rules" in first_line(run)) == (
            0,
            rules,
            bool(rules),
        )


def test_an_eval_that_lost_its_teeth_is_told_even_where_the_stored_run_is_no_baseline(scene):
    scene.suite(edits={"refund": {"critical": True}}, strict=True)
    scene.store(repeats=1)
    scene.suite(edits={"faq": {"known_failure": "later"}})
    rules = [
        "`strict` is false, and was true.",
        "Eval `refund` is no longer critical.",
        "Eval `faq` is now a known failure.",
    ]
    assert scene.against_stored().results["suite_changes"]["rules"] == rules


def test_another_judge_is_told_and_edits_no_case(scene, closing):
    url = closing(Agent(lambda _: verdict("yes"))).url
    for model in ("strict", "kind"):
        scene.suite(edits={"faq": {"assert": [{"closed_qa": "Is right."}]}}, judge={"url": url, "model": model})
        run = scene.store(repeats=1) if model == "strict" else scene.against_stored()
    assert run.results["suite_changes"] == NONE | {"rules": ["The judge is `kind`, and was `strict`."]}
    assert ("another judge" in first_line(run), "new" in run.summary) == (True, False)


def test_the_action_tells_of_a_renamed_case(runner, project, github, agent):
    project.config(REGRESSION)
    runner.run({"url": agent.url}, runner.push())
    assert runner.run({"url": agent.url}).outputs["suite-changed"] == "false"
    project.config(REGRESSION.replace("id: sum", "id: other"))
    result = runner.run({"url": agent.url})
    assert (result.outputs["suite-changed"], github.states(HEAD)[-1]) == ("true", "success")
    assert "1 case edited" in github.comment
