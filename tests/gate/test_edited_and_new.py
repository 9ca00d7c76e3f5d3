"""Which cases are the same on both sides, and what becomes of those that are edited or new."""

import pytest

from tests.checks.test_judged import verdict
from tests.fakes.agent import Agent
from tests.gate.scene import Scene, changes
from tests.outputs import assert_outputs_agree

NEVER_MET = {"assert": [{"equals": "never"}]}
HARMLESS = {"assert": [{"equals": "right"}, {"contains": "zzz", "not": True}]}


@pytest.fixture
def scene(project, closing):
    return Scene(project, closing)


@pytest.mark.parametrize("beside_url", [False, True])
def test_an_expectation_that_is_never_met_is_a_regression(scene, beside_url):
    scene.store()
    scene.suite(edits={"refund": NEVER_MET})
    run = scene.against_stored(*(["--baseline-url", scene.base.url] if beside_url else []))
    assert run.code == 1
    assert changes(run)["refund"] == "regressed"
    assert "already failing" not in run.summary
    assert_outputs_agree(run)


def test_a_harmless_check_on_every_case_blocks_nothing_and_is_still_watched(scene):
    watch = {"watch": {"total_tokens": "500%"}}
    scene.suite(gate=watch)
    scene.store(faq="F", track="PPPFP")
    scene.suite(gate=watch, edits=dict.fromkeys(("refund", "faq", "track"), HARMLESS))
    run = scene.against_stored(faq="F", track="FPPPP")
    assert run.code == 0, run.log
    assert run.results["comparison"]["drifts"][0]["cases"] == 3


def test_a_renamed_case_keeps_its_result(scene):
    scene.store(faq="F")
    scene.suite(edits={"faq": HARMLESS | {"id": "questions"}})
    run = scene.against_stored(faq="F")
    assert run.code == 0
    assert run.results["suite_changes"]["removed"] == []


def test_two_cases_that_send_the_same_match_neither(scene):
    scene.store(faq="F")
    twins = {"faq": HARMLESS | {"id": "one"}, "more": NEVER_MET | {"send": "faq"}}
    scene.suite("refund faq more", edits=twins)
    run = scene.against_stored(faq="F")
    assert run.code == 1
    assert changes(run) == {"refund": "unchanged", "one": "new", "more": "new"}


def test_rows_that_are_numbered_anew_keep_their_own_results(scene, project):
    rows = {"id": "rows", "dataset": "rows.csv", "assert": [{"equals": "right"}]}
    project.config({"evals": [rows], "gate": {"mode": "regression"}, "concurrency": 1})
    project.write("rows.csv", "id,input\n1,faq\n2,refund\n3,track")
    scene.store(faq="F")
    project.write("rows.csv", "id,input\n1,cancel\n2,faq\n3,refund\n4,track")
    assert scene.against_stored(faq="F").code == 0
    assert scene.against_stored(faq="F", cancel="F").code == 1


@pytest.mark.parametrize(("script", "code"), [("FPPPP", 0), ("FFFFP", 1), ("FPUUUUUUUUUUU", 3)])
def test_a_new_case_with_no_baseline_result_blocks_if_it_fails_most_trials(scene, script, code):
    scene.store()
    scene.suite("refund faq track cancel")
    run = scene.against_stored("--retries", 0, cancel=script)
    assert run.code == code, run.log
    assert ("`known_failure`" in run.summary) == (code == 1)
    assert "already failing" not in run.summary
    assert_outputs_agree(run)


@pytest.mark.parametrize("private", [False, True])
def test_a_row_can_be_a_known_failure(scene, project, private):
    rows = {"id": "rows", "dataset": "rows.csv", "known_failure": "{{ known }}", "assert": [{"equals": "right"}]}
    project.config({"evals": [rows], "report": {"private": private}})
    project.write("rows.csv", "input,known\nfaq,Waits for the index\nrefund,no\ntrack,")
    run = scene.run(faq="F")
    assert run.code == 0
    assert ("Waits for the index" in run.everything) != private
    assert scene.run(refund="F").code == 1


def test_a_run_that_failed_against_its_own_folder_fails_again(scene):
    scene.run("--repeats", 5)
    for _ in range(3):
        assert scene.run("--baseline", "evalgate-results", refund="F").code == 1
    assert scene.run("--baseline", "evalgate-results").code == 0


def test_an_output_folder_with_only_failed_comparisons_is_no_baseline(scene):
    scene.store()
    scene.against_stored(refund="F")
    for _ in range(2):
        run = scene.run("--baseline", "evalgate-results", refund="F")
        assert run.code == 2
        assert "holds no run that could be a baseline" in run.log


def test_a_judge_of_the_same_name_at_another_address_excuses_nothing(scene, closing):
    judged = {"faq": {"assert": [{"closed_qa": "Is right."}]}}
    one, other = (closing(Agent(lambda _: verdict("no"))).url for _ in range(2))
    scene.suite(edits=judged, judge={"url": one, "model": "judge"})
    scene.store()
    assert scene.against_stored().code == 0
    scene.suite(edits=judged, judge={"url": other, "model": "judge"})
    run = scene.against_stored()
    assert run.code == 1
    assert "The judge is at" in run.summary


def test_an_address_that_is_sent_this_runs_new_model_leaves_it_to_the_stored_run(scene):
    scene.suite(target={"model": "large"})
    scene.store()
    scene.suite(target={"model": "small"})
    run = scene.against_live("--baseline", "base", base={"refund": "F"}, refund="F")
    assert run.code == 1
    assert changes(run)["refund"] == "regressed"
