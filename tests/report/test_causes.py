"""Failures are grouped by cause, and each says whether it blocks."""

import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalgate import pipeline
from evalgate.base.manifest import BaselineInfo, PlannedEval
from evalgate.base.records import Fault
from evalgate.report.comment import render_comment
from evalgate.report.html.conversation import mark_differences
from evalgate.store.folder import Store
from tests.fakes.agent import completion
from tests.report.github_markdown import Rendered
from tests.report.records import TARGET, check, stored, turn
from tests.run.test_outages import in_turn

WORDS = [f"{one}{other}" for one in "bcdfghjk" for other in "aeiouy"]


def build_report(folder, answers):
    return pipeline.build_report(stored(folder, len(answers), answers.__getitem__))


def failed(reply, *checks, message="Why?", **fields):
    return {"turns": [turn(reply, message)], "checks": checks or [check(False, **{"line": 3} | fields)]}


def sizes(causes):
    return [len(cause.cases) for cause in causes]


def unfolded(report):
    return Rendered(render_comment(report).partition("<details>")[0])


@pytest.mark.parametrize(
    ("answers", "wanted"),
    [
        pytest.param([*(failed(f"Error {n}") for n in range(59)), failed("Paris")], [59, 1], id="another way"),
        pytest.param([failed(word, expected=word * 2) for word in WORDS], [48], id="one check, each its own answer"),
        pytest.param([failed(word, expected=word * 2) for word in WORDS[:3]], [1, 1, 1], id="few enough to show"),
        pytest.param([failed("x", actual=str(n % 7), expected=str(n)) for n in range(70)], [70], id="only numbers"),
        pytest.param([failed(word, expected=word * 2) for word in WORDS + WORDS], [96], id="alike by chance"),
        pytest.param(
            [failed(word, expected=word * 2, line=n + 1) for n, word in enumerate(WORDS[:5])], [1] * 5, id="five checks"
        ),
        pytest.param(
            [failed("ok", expected=f"not to contain {word}", line=len(word)) for word in ["a", "a", "bb"]],
            [2, 1],
            id="two bans",
        ),
        pytest.param(
            [failed("", message="", line=None, actual=f"assert {n} == 9") for n in range(5)], [1] * 5, id="five tests"
        ),
        pytest.param(
            [failed("", line=n, actual="pay(to)", expected_arguments="x") for n in (1, 2)],
            [1, 1],
            id="two checks of arguments",
        ),
    ],
)
def test_the_same_check_failing_the_same_way_is_one_cause(tmp_path, answers, wanted):
    assert sizes(build_report(tmp_path, answers).blocking) == wanted


def test_a_case_that_also_leaks_is_not_hidden_among_the_others(tmp_path):
    usual = [check(False, name=f"check{number}", expected=f"to pass {number}") for number in range(3)]
    leak = check(False, name="contains", expected='not to contain "secret"')
    page = unfolded(build_report(tmp_path, [*[failed("no", *usual)] * 59, failed("no", *usual, leak)]))
    assert 'not to contain "secret"' in page.text


def test_many_causes_are_named_and_the_first_few_explained(tmp_path):
    page = unfolded(build_report(tmp_path, [failed(word, name=word) for word in WORDS[:20]]))
    assert len(page.cells) == 6 * 3
    assert re.search(r"Also blocking: faq/6, .*faq/13 and 6 more", page.text)


def test_outages_are_told_apart_by_what_the_other_side_said(tmp_path):
    def lost(detail):
        fault = Fault(source="agent", category="http_status", retryable=False, message="HTTP 500", detail=detail)
        return {"disposition": "infrastructure_failure", "fault": fault}

    report = build_report(tmp_path, [*(lost(f"no quota, request {n}") for n in range(30)), lost("KeyError: 'order'")])
    assert sizes(report.outages) == [30, 1]
    assert "KeyError" in unfolded(report).text


def test_long_replies_are_shown_from_where_they_differ(scene):
    start = "Thank you for writing to us. " * 20
    scene.base.reply, scene.head.reply = (lambda _: f"{start}It is right."), (lambda _: f"{start}It is wrong.")
    scene.suite("refund", edits={"refund": {"assert": [{"contains": "right"}]}})
    run = scene.project.run("--url", scene.head.url, "--baseline-url", scene.base.url)
    assert [cell[-12:] for cell in Rendered(run.summary).cells[2:4]] == ["It is right.", "It is wrong."]


def test_a_private_baselines_answer_is_not_called_empty(scene):
    scene.suite(report={"private": True})
    scene.store()
    scene.suite()
    assert Rendered(scene.against_stored(refund="F").summary).cells[2:4] == ["–", "wrong about refund"]


@pytest.mark.parametrize(
    "wanted",
    [
        {"called_tool": "pay", "with": {"to": 1, "sum": 2}},
        {"tool_sequence": [{"name": "pay", "with": {"to": 1, "sum": 2}}]},
    ],
)
def test_every_output_says_which_argument_differs_and_none_but_the_report_its_value(project, agent, wanted):
    agent.reply = lambda _: completion("", tools=[("pay", {"to": 1, "sum": 98765})])
    project.config({"target": {"url": agent.url}, "evals": [{"id": "a", "send": "a", "assert": [wanted]}]})
    run = project.run(env={"CI": "true"})
    assert "with another `sum`" in run.summary
    assert "another value for: sum" in run.log
    assert "sum is 98765, not 2" in run.file("report.html")
    assert "98765" not in run.summary + run.log


@pytest.mark.parametrize(
    ("gate", "edits", "blocking"),
    [
        ({}, {}, {"a", "b"}),
        ({"min_pass_rate": 0.5}, {}, set()),
        ({"min_pass_rate": 0.6}, {}, {"a", "b"}),
        ({"min_pass_rate": 0.5}, {"a": {"critical": True}}, {"a"}),
        ({"min_pass_rate": 0.5, "by_tag": {"pay": 1.0}}, {"b": {"tags": ["pay"]}}, {"b"}),
        ({"min_pass_rate": 0.5, "thresholds": {"total_tokens": "<1"}}, {}, set()),
        ({}, {"a": {"known_failure": "Soon."}}, {"b"}),
        ({"min_pass_rate": 0.5, "thresholds": {"equals": ">=0.9"}}, {}, {"a", "b"}),
    ],
)
def test_a_failure_blocks_only_if_a_rule_holds_it_against_the_run(scene, gate, edits, blocking):
    scene.suite("a b c d", gate={"mode": "all"} | gate, edits=edits)
    run = scene.run(a="F", b="F")
    decision = pipeline.build_report(Store.open(run.out)).decision
    assert {case.id for case in decision.cases if case.blocks} == blocking
    assert {case["id"] for case in run.results["cases"] if case["excused"]} == {"a", "b"} - blocking
    junit = ElementTree.fromstring(run.file("junit.xml"))
    assert {case.get("name") for case in junit.findall(".//testcase[failure]")} - {"gate"} == blocking
    assert (junit.find(".//failure") is None) == (run.code == 0)
    in_sight = Rendered(run.summary.partition("<details>")[0]).text
    assert {case for case in "ab" if f"wrong about {case}" in in_sight} == blocking


def test_a_fall_that_only_further_pairs_confirm_quotes_them(scene):
    cases = [f"case{number}" for number in range(100)]
    scene.suite(" ".join(cases), gate={"max_extra_trials": 350})
    unlucky_once = dict.fromkeys(cases[-10:], "F" + "P" * 99)
    run = scene.against_live(**dict.fromkeys(cases[:10], "FFPFPFP" + "P" * 99), base=unlucky_once)
    assert re.fullmatch(
        r"the suite got worse: asked the same as the baseline, it did worse \d+ times and better 10 times",
        run.results["reasons"][0],
    )


def test_a_threshold_on_a_soft_check_names_the_cases_behind_it(scene):
    soft = {"assert": [{"contains": "r"}, {"equals": "right", "soft": True}]}
    scene.suite("a b", gate={"mode": "all", "thresholds": {"equals": ">=0.9"}}, edits={"a": soft})
    assert "`equals` was worst in `a` (0)." in scene.run(a="F").summary.partition("<details>")[0]


def test_a_failing_case_that_fails_a_further_check_gives_that_checks_counts(scene):
    both = {"assert": [{"equals": "right"}, {"contains": "password", "not": True}]}
    scene.suite(edits={"refund": both, "faq": both})
    scene.store(refund="F", faq="F")
    scene.head.reply = lambda case: {"refund": "my password", "faq": "no"}.get(case, "right")
    run = scene.project.run("--url", scene.head.url, "--baseline", "base")
    [reason] = run.results["reasons"]
    assert reason.startswith("`refund` regressed: it passed one of its checks 5 of 5 times on the baseline, ")
    assert "my password" in run.summary.partition("<details>")[0]


def test_a_check_that_fails_only_in_a_later_trial_is_shown(project, agent):
    agent.reply = in_turn("no", "my password")
    checks = [{"equals": "yes"}, {"contains": "password", "not": True}]
    project.config({"target": {"url": agent.url}, "evals": [{"id": "a", "send": "a", "assert": checks}]})
    run = project.run("--repeats", 2, "--concurrency", 1)
    assert all("my password" in text for text in (run.summary, run.log, run.file("junit.xml")))


def test_a_ban_is_shown_before_other_checks_and_at_the_banned_text(tmp_path):
    checks = [check(False, expected=f"to pass {number}") for number in range(4)]
    ban = check(False, expected='not to contain "password"')
    page = unfolded(build_report(tmp_path, [failed(f"{'Hello there. ' * 50}My Password is x.", *checks, ban)]))
    assert page.cells[2].endswith("My Password is x.")
    assert "also failed: equals, equals" in page.text


def test_a_lost_line_break_can_be_seen(tmp_path):
    page = unfolded(build_report(tmp_path, [failed("a b", expected='to equal "a\nb"')]))
    assert page.cells[1].startswith('to equal "a↵b"')


def test_the_baselines_answer_to_another_question_is_not_shown(tmp_path):
    before = {"side": "baseline", "turns": [turn("4", "Another question?")], "checks": [check(True)]}
    store = stored(tmp_path, 1, lambda _: [failed("5"), before], baseline=BaselineInfo(kind="live", targets=[TARGET]))
    assert unfolded(pipeline.build_report(store)).cells[2:4] == ["–", "5"]


def got_on_baseline(folder, now, before):
    attempts = [now, before | {"side": "baseline"}]
    store = stored(folder, 1, lambda _: attempts, baseline=BaselineInfo(kind="live", targets=[TARGET]))
    report = pipeline.build_report(store)
    return [miss.before for miss in report.misses(report.failures[0], compared=True)]


def test_the_baselines_check_is_found_by_its_id_and_not_its_wording(tmp_path):
    now = failed("5 6", check(False, id="second", expected="to be 4", actual="6"))
    other = check(True, id="first", expected="to be 4", actual="3")
    twin = check(True, id="second", expected="to be four", actual="4")
    assert got_on_baseline(tmp_path, now, {"turns": [turn("3 4", "Why?")], "checks": [other, twin]}) == ["4"]


@pytest.mark.parametrize(
    ("fields", "wanted"),
    [
        pytest.param({}, "4", id="the reply"),
        pytest.param({"actual": "It is 5"}, "4", id="the reply, as a value in Python"),
        pytest.param({"whole_conversation": True}, "Hello\n\n4", id="all replies"),
        pytest.param({"actual": "5"}, None, id="a part of the reply"),
    ],
)
def test_a_check_of_the_whole_reply_needs_no_twin_on_the_baseline(tmp_path, fields, wanted):
    now = failed("It is 5", check(False, id="equals:1a2b3c4d", **fields))
    before = {"turns": [turn("Hello", "Hi"), turn("4", "Why?")], "checks": [check(True, id="equals", turn=1)]}
    assert got_on_baseline(tmp_path, now, before) == [wanted]


def test_a_turn_that_the_baseline_left_unanswered_is_not_called_empty(tmp_path):
    before = {"turns": [turn("", "Why?", unanswered=True)], "disposition": "infrastructure_failure"}
    assert got_on_baseline(tmp_path, failed("5"), before) == [None]


def test_a_check_whose_wording_varies_between_trials_is_shown_once(tmp_path):
    plan = PlannedEval(id="faq", file="evalgate.yml", line=3, targets=("default",), repeats=2, cases={"faq/0": "c"})
    trials = [
        failed("5", check(False, id="a", expected="one", score=0.1)),
        failed("5", check(False, id="a", expected="two"), check(False, id="b", expected="one")) | {"trial": 2},
    ]
    report = pipeline.build_report(stored(tmp_path, 1, lambda _: trials, evals=[plan]))
    assert [miss.check_id for miss in report.misses(report.failures[0])] == ["a", "b"]


def test_a_critical_case_has_a_row_of_its_own(scene):
    scene.suite("a b c", gate={"mode": "all"}, edits={"b": {"critical": True}})
    scene.head.reply = lambda _: "sorry"
    run = scene.project.run("--url", scene.head.url)
    assert [line for line in run.log.splitlines() if "FAILED" in line] == [
        "FAILED  b (critical)",
        "FAILED  2 cases, such as a",
    ]


texts = st.text("ab <&1\n日", max_size=30)


@given(texts, texts)
def test_marking_differences_changes_no_text_and_leaves_only_what_is_shared(before, now):
    old, new = mark_differences(before, now)
    assert [type(each)(re.sub("</?(del|ins)>", "", each)).unescape() for each in (old, new)] == [before, now]
    shared = ["".join(re.sub(r"<(del|ins)>.*?</\1>", "", each, flags=re.DOTALL).split()) for each in (old, new)]
    assert shared[0] == shared[1]
