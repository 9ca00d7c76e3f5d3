"""Tags, `critical`, `skip` and a description from columns; floors by tag; and the daily loop."""

import pytest

ROWS = """
    id,input,Area,Must,Off,About
    1,ok,Billing,no,,First
    2,bad,"billing, urgent",0,FALSE,
    3,ok,shipping,Yes,,
    4,bad,shipping,,not yet,
    5,ok,,N,N,
"""
TRAITS = {"tags": ["all", "{{ area }}"], "critical": "{{ must }}", "skip": "{{ off }}", "description": "{{ about }}"}


@pytest.fixture
def run(project, agent):
    def run(*flags, rows=ROWS, traits=TRAITS, **gate):
        project.write("rows.csv", rows)
        evals = [{"id": "e", "dataset": "rows.csv", "assert": [{"equals": "ok"}], **traits}]
        project.config({"evals": evals, "gate": {"min_pass_rate": 0.5} | gate})
        return project.run("--url", agent.url, *flags)

    return run


def test_each_row_has_its_own_traits_and_keeps_its_id_and_digest(run):
    done = run()
    assert (done.code, done.dispositions["e/4"], done.results["cases"][0]["description"]) == (0, "skipped", "First")
    assert {each["tag"]: each["pass_rate"] for each in done.results["tags"]} == {
        "all": 0.75,
        "billing": 0.5,
        "urgent": 0,
        "shipping": 1,
    }
    assert "Pass rate by tag" in done.file("report.html")
    assert done.manifest["evals"][0]["cases"] == run(traits={}).manifest["evals"][0]["cases"]
    assert run(rows=ROWS.replace("3,ok", "3,bad")).results["reasons"] == ["1 critical case failed"]
    assert list(run("--tag", "shipping").dispositions) == ["e/3", "e/4"]


def test_a_floor_for_a_tag_holds_by_itself(run):
    assert run(by_tag={"BILLING": 0.6}).results["reasons"] == [
        "the pass rate of 50.0% for the tag `billing` is below its minimum of 60%"
    ]
    assert run(by_tag={"billing": 0.5, "shipping": 1}).code == 0
    assert run(by_tag={"shipping": 1}, rows=ROWS.replace("Yes,,", ",yes,")).code == 3
    assert "no case has the tag `biling`. Did you mean `billing`?" in run(by_tag={"biling": 1}).log


def test_a_misspelt_column_is_an_error_except_in_a_description(run):
    assert "`critical` names the column `musst`" in run(traits={"critical": "{{ musst }}"}).log
    for text in ("Fills in {{ name }}", "{{ not closed"):
        assert run(traits={"description": text}).manifest["evals"][0]["description"] == text


def test_easing_a_row_changes_the_suite(run):
    run("--out", "base", by_tag={"shipping": 1, "billing": 0.5})
    eased = run("--baseline", "base", rows=ROWS.replace("3,ok,shipping,Yes", "3,ok,,"), by_tag={"shipping": 1})
    assert [rule.split(":")[0] for rule in eased.results["suite_changes"]["rules"]] == [
        "The floor for the tag `billing` is lower, or gone.",
        "Eval `e` has cases that are no longer critical",
        "Eval `e` has cases that lost a tag with a floor",
    ]


def test_only_the_last_failures_run_again_and_set_no_required_status(run):
    assert run("--failed").code == 2
    run()
    again = run("--failed", rows=ROWS.replace("2,bad", "2,ok"))
    assert (again.dispositions, "evalgate (last failures) passed" in again.summary) == ({"e/2": "passed"}, True)
    run(rows=ROWS.replace("5,ok", "5,bad"))
    assert "1 failure of the last run did not run again" in run("--failed", "--filter", "e/5").summary
    assert "no selected case failed" in run("--failed").log


def test_one_of_several_targets_needs_only_its_own_url(project, agent):
    project.config({"targets": {"a": {}, "b": {}}, "evals": [{"id": "e", "send": "ok", "assert": [{"equals": "ok"}]}]})
    run = project.run("--target", "b", "--url", agent.url)
    assert ([case["target"] for case in run.results["cases"]], "evalgate (target b) passed" in run.summary) == (
        ["b"],
        True,
    )
    assert project.run("--target", "c").code == 2
