"""`evalgate calibrate` and `gate.min_kappa`."""

import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalgate.base.manifest import Agreement
from evalgate.gate.agreement import kappa, kappa_interval
from tests.fakes.agent import Agent
from tests.fakes.server import Response

# The judge passes what is "kind": 4 rightly and 1 wrongly. It fails 3 rightly and 2 wrongly.
LABELS = (
    "input;Response;Label\n" + "q;kind;Pass\n" * 4 + "q;kind;no\n" + "q;rude;FALSE\n" * 2 + "q;;0\n" + "q;terse;1\n" * 2
)


@pytest.fixture
def judge(closing):
    def verdict(material):
        choice = "yes" if "kind" in material else "no"
        return json.dumps({"reason": "its tone", "choice": choice})

    return closing(Agent(verdict))


@pytest.fixture
def configure(project, judge):
    def configure(labels=LABELS, check=None, model="a", **gate):
        project.write("labels.csv", labels)
        project.write("rows.jsonl", [{"input": "kind"}])
        evals = [
            {
                "id": "tone",
                "dataset": "rows.jsonl",
                "labels": "labels.csv",
                "assert": [check or {"closed_qa": "polite"}],
            }
        ]
        project.config({"evals": evals, "judge": {"url": judge.url, "model": model}, "gate": gate, "retries": 0})

    return configure


def calibration(project):
    run = project.evalgate("calibrate")
    return run, json.loads(run.file("calibration.json"))["evals"]["tone"]


@pytest.mark.parametrize("check", [None, {"contains": "kind"}, {"closed_qa": "polite", "soft": True}])
def test_any_check_is_held_against_the_labels_with_no_agent(project, configure, check):
    configure(check=check, thresholds={"latency_p50_s": 5})
    run, result = calibration(project)
    figures = {"rows": 10, "ungraded": 0, "agreement": 0.7, "kappa": 0.4, "wrongly_passed": 1, "wrongly_failed": 2}
    assert run.code == 0
    assert {key: result[key] for key in figures} == pytest.approx(figures)
    assert [row["case"] for row in result["disagreements"]] == ["tone/row 6", "tone/row 10", "tone/row 11"]
    assert "contains" in (check or ()) or "no: its tone" in run.log


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ("input,response\nq,a", "no row has a `label`"),
        ("input,response,label\nq,a,maybe", "row 2: `label` is not"),
        ("input,label\nq,1", "none of `response`"),
    ],
)
def test_labels_that_cannot_be_used_are_named(project, configure, labels, cause):
    configure(labels)
    run = project.evalgate("calibrate")
    assert run.code == 2
    assert cause in run.log


def test_with_no_labels_there_is_nothing_to_measure(project, agent):
    evals = [{"id": "a", "send": "a", "assert": [{"equals": "a"}]}]
    project.config({"evals": evals})
    assert project.evalgate("calibrate").code == 2
    project.config({"evals": evals, "gate": {"min_kappa": 0.5}})
    assert project.run("--url", agent.url).code == 2


@pytest.mark.parametrize(
    ("labels", "least", "cause"),
    [
        (LABELS, 0.41, "below `min_kappa: 0.41`"),
        ("input,response,label\nq,kind,1", 0.1, "all alike"),
        (LABELS + "q;down;1", 0.1, "left 1 labelled row ungraded"),
    ],
)
def test_a_judge_that_has_not_earned_its_place_gives_no_verdict(project, configure, judge, agent, labels, least, cause):
    configure(labels, min_kappa=least)
    answer = judge.reply
    judge.reply = lambda material: Response(status=400) if "down" in material else answer(material)
    run = project.run("--url", agent.url)
    assert run.code == 3
    assert agent.requests == []
    assert cause in run.results["reasons"][0]


def test_a_baselines_result_serves_until_what_it_rests_on_changes(project, configure, judge, agent):
    configure(min_kappa=0.4)
    assert "agrees with 70% of 10 labels, kappa 0.40" in project.run("--url", agent.url, "--out", "base").summary
    edits = [{}, {"model": "b"}, {"check": {"closed_qa": "nice"}}, {"labels": LABELS.replace("rude", "curt")}]
    calls = []
    for edit in edits:
        configure(min_kappa=0.4, **edit)
        judge.requests.clear()
        assert project.run("--url", agent.url, "--baseline", "base").code == 0
        calls.append(len(judge.posts))
    assert calls == [1, 10, 10, 10]


def test_a_sample_holds_text_and_no_verdict_and_comes_back_as_labels(project, agent):
    replies = ["=1+1", "007", "2024-01-02", "a\x07b", "TRUE"]
    project.write("rows.jsonl", [{"input": reply, "expected": "007"} for reply in replies])
    tone = {"id": "tone", "dataset": "rows.jsonl", "assert": [{"equals": "{{ expected }}"}]}
    project.config({"evals": [tone]})
    project.run("--url", agent.url)
    assert project.evalgate("calibrate", "--sample", "evalgate-results", "--out", ".").code == 0
    path = project.folder / "labels-tone.xlsx"
    workbook = openpyxl.load_workbook(path)
    header, *rows = workbook.active.iter_rows()
    assert [cell.value for cell in header] == ["input", "expected", "response", "tool_calls", "label"]
    assert {(row[2].value, row[2].data_type) for row in rows} == {
        (reply.replace("\x07", "\ufffd"), "s") for reply in replies
    }
    for row in rows:
        row[-1].value = row[2].value == "007"
    workbook.save(path)
    assert project.evalgate("calibrate", "--sample", "evalgate-results", "--out", ".").code == 2
    project.config({"evals": [tone | {"labels": path.name}]})
    assert calibration(project)[1]["kappa"] == 1


@given(st.lists(st.integers(0, 500), min_size=4, max_size=4))
def test_kappa_is_cohens_and_inside_its_interval(cells):
    a, b, c, d = cells
    table = Agreement(digest="", both_passed=a, wrongly_passed=b, wrongly_failed=c, both_failed=d)
    if not (a + c and b + d):
        assert kappa(table) is None
        return
    low, high = kappa_interval(table)
    assert kappa(table) == pytest.approx(2 * (a * d - b * c) / ((a + b) * (b + d) + (a + c) * (c + d)), abs=1e-9)
    assert low - 1e-9 <= kappa(table) <= high + 1e-9 <= 1 + 1e-8
