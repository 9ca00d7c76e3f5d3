"""What `report.html` says. How it looks and behaves is tested in a browser, among the interop tests."""

import shutil

import pytest

from evalgate import pipeline
from evalgate.base.manifest import Lineage, Link, Origin, Stop, TrendPoint
from evalgate.base.records import Fault, ToolCall, Usage
from evalgate.report.html.page import render_html
from tests.fakes.agent import Agent
from tests.fakes.server import Response
from tests.project import Project
from tests.report.dom import having, parsed, rows, section, text
from tests.report.records import HOSTILE, check, hostile_run, stored, turn
from tests.report.support_desk import pull_request


def drawn(store):
    return "".join(render_html(pipeline.build_report(store)))


def one_case(folder, attempts, **manifest):
    return parsed(drawn(stored(folder, 1, lambda _: attempts, **manifest)))


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    return pull_request(Project(tmp_path_factory.mktemp("desk")))


@pytest.fixture(scope="module")
def page(desk):
    return parsed(desk.file("report.html"))


def test_the_verdict_and_reasons_are_the_gates_own(desk, page):
    assert text(page.find(".//h1")) == "evalgate failed"
    reasons = [reason.replace("`", "") for reason in desk.results["reasons"]]
    assert [text(item) for item in page.findall(".//header//li")] == reasons


def test_failures_come_first_and_each_line_says_why(page):
    lines = [text(having(row, "line")[0]) for row in rows(page).values()]
    assert len(lines) == 14
    assert [row.find(".//b").text for row in rows(page).values()][:5] == ["FAILED"] * 3 + ["COULD NOT RUN", "PASSED"]
    assert "critical" in lines[0]
    assert "Expected to call refund(order), got find_order(order)" in lines[0]
    assert "HTTP 503" in lines[3]


def test_each_check_stands_beside_its_turn_and_the_baseline_beside_this_run(page):
    compared, *others = having(rows(page)["refund"], "attempt")
    (before, here), (_, second) = having(compared, "checks")
    assert [check.find("code").text for check in having(here, "check")] == ["called_tool", "closed_qa"]
    assert [check.find("code").text for check in having(second, "check")] == ["matches"]
    assert "It sends the customer elsewhere" in text(here)
    assert "It apologises" in text(before)
    assert '"order": 42' in text(having(compared, "tool")[0])
    assert "I have refunded order 42" in "".join(having(compared, "agent")[0].itertext())
    assert len(others) == 4


def test_a_flaky_case_opens_on_the_trial_that_failed(page):
    row = rows(page)["shipping/Perth"]
    assert "passed 3 of 3 times on the baseline, 2 of 3 times now" in text(row)
    assert [each.text for each in having(row, "titles")[0].iter("b")] == ["PASSED", "FAILED"]
    assert "Now · Other attempts: 2 passed" in text(row)
    assert "On the baseline · Other attempts: 2 passed" in text(row)


def test_scores_latency_and_cost_are_plotted_against_the_baseline(page):
    plots = section(page, "Figures").findall(".//figure")
    assert [plot[0].text.strip() for plot in plots] == ["Scores", "Latency", "Cost per trial"]
    assert all(having(plot, "head") and having(plot, "baseline") for plot in plots)
    assert "called_tool 1.00 → 0.00" in plots[0].find("svg").get("aria-label")


def test_the_trend_has_the_base_branchs_runs_and_then_this_one(page):
    dots = section(page, "Trend").find(".//svg").findall("circle")
    assert [(dot.get("class"), text(dot).split()[-1]) for dot in dots] == [
        ("baseline", "100%"),
        ("baseline", "100%"),
        ("head", "82.1%"),
    ]


def test_the_inventory_and_lineage(desk, page):
    suite = text(section(page, "Suite"))
    assert "Quotes the delivery time for each city." in suite
    assert f"cities.jsonl 12 a file {desk.manifest['datasets'][0]['sha256']}" in suite


def test_the_same_records_give_the_same_bytes_anywhere(desk, project):
    copy = shutil.copytree(desk.out, project.folder / "elsewhere")
    (copy / "report.html").unlink()
    assert project.process("report", copy, env={"PYTHONHASHSEED": "7", "TZ": "Asia/Tokyo"}).code == 0
    assert (copy / "report.html").read_bytes() == (desk.out / "report.html").read_bytes()


def test_the_page_does_not_depend_on_where_it_was_uploaded(tmp_path):
    store = stored(tmp_path, 1, lambda _: {"turns": [turn("4")], "checks": [check(True)]})
    before = drawn(store)
    store.update_presentation(report_url="https://example.com/report")
    assert drawn(store) == before


def test_a_private_run_shows_results_and_no_conversation(project):
    html = pull_request(project, earlier_runs=1, repeats=1, report={"private": True}).file("report.html")
    for said in ("arrived torn", "support team", "damaged", "sends the customer", "inventory service", "Apologises"):
        assert said not in html
    assert "This run is private" in html
    assert "called_tool failed" in text(rows(parsed(html))["refund"])


def test_an_excused_failure_is_neither_red_nor_first(project, agent):
    evals = [{"id": name, "send": name, "assert": [{"equals": "yes"}]} for name in ("known", "broken")]
    project.config({"target": {"url": agent.url}, "evals": evals, "repeats": 5, "gate": {"mode": "regression"}})
    agent.reply = lambda message: "yes" if message == "broken" else "no"
    base = project.run("--out", "base")
    agent.reply = lambda _: "no"
    page = parsed(project.run("--baseline", base.out).file("report.html"))
    assert [(case, row.find(".//b").get("class")) for case, row in rows(page).items()] == [
        ("broken", "fail"),
        ("known", "skip"),
    ]
    assert "1 regressed, 1 already failing." in text(page.find(".//main"))


def test_targets_are_the_grids_columns(project, agent, closing):
    down = closing(Agent(lambda _: Response("no", 500)))
    wrong = closing(Agent(lambda _: "no"))
    project.config(
        {
            "targets": {"good": {"url": agent.url}, "down": {"url": down.url}, "wrong": {"url": wrong.url}},
            "evals": [
                {"id": "one", "target": "wrong", "send": "a", "assert": [{"equals": "no"}]},
                {"id": "all", "send": "a", "assert": [{"equals": "a"}]},
            ],
            "retries": 0,
        }
    )
    grid = rows(parsed(project.run().file("report.html")))
    cells = {case: [text(cell) for cell in row[0][1:]] for case, row in grid.items()}
    assert cells == {"all": ["good PASSED", "down COULD NOT RUN", "wrong FAILED"], "one": ["", "", "wrong PASSED"]}
    assert [text(each) for each in grid["all"].iter("h3")] == ["On wrong · blocks"]


def test_a_retry_shows_the_attempt_before_it_with_its_cause(tmp_path):
    fault = Fault(source="agent", category="throttled", retryable=True, message="HTTP 429", detail="slow down")
    first = {
        "disposition": "infrastructure_failure",
        "turns": [turn("", latency_s=None, unanswered=True)],
        "fault": fault,
    }
    page = one_case(tmp_path, [first, {"number": 2, "turns": [turn("4")], "checks": [check(True)]}])
    deciding, earlier = having(page, "attempt")
    assert text(deciding).startswith("PASSED Trial 1, attempt 2")
    assert "HTTP 429 slow down" in text(earlier)
    assert not text(having(earlier, "agent")[0])


def test_all_the_evidence_of_a_turn_is_shown_and_the_unknown_is_not(tmp_path):
    call = ToolCall(name="pay", arguments={"sum": 3}, result="no funds", approval="denied")
    evidence = {"usage": Usage(input_tokens=1200, reasoning_tokens=0), "trace_id": "tr-1", "cut_short": "length"}
    checks = [check(True), check(False, soft=True, score=0.25), check(None, applicable=False, score=None)]
    said = turn(" ", tool_calls=[call], context=["page 7"], **evidence)
    shown = text(having(one_case(tmp_path, {"turns": [said], "checks": checks, "disposition": "passed"}), "turn")[0])
    for part in ("pay · denied", "no funds", "page 7", "(empty)", "cut short: length", "trace tr-1", "not applicable"):
        assert part in shown
    assert "tokens: 1,200 input, 0 reasoning" in shown
    assert "failed · soft · score 0.25" in shown


def test_a_check_with_no_conversation_is_still_shown(tmp_path):
    shown = text(having(one_case(tmp_path, {"checks": [check(False, reason="too vague")]}), "attempt")[0])
    assert "too vague" in shown
    assert "No conversation was recorded" in shown


def test_a_foundry_datasets_lineage(tmp_path):
    lineage = Lineage(
        source="a.jsonl", sha256="ab", rows=3, mode="inline", name="a", version="7", fallback_reason="403"
    )
    page = one_case(tmp_path, {"checks": [check(True)]}, datasets=(lineage,))
    assert "a.jsonl 3 sent inline to Foundry 403 a:7 ab" in text(section(page, "Suite"))


@pytest.mark.parametrize("value", [0, -3, 1e-320, 1e308])
def test_any_number_can_be_plotted(tmp_path, value):
    trend = (TrendPoint(commit=None, started_at="2025", pass_rate=None, latency_p50_s=value, cost_usd=0),)
    attempts = {"turns": [turn("4", latency_s=value, cost_usd=value)], "checks": [check(True, score=value)]}
    for shape in one_case(tmp_path, attempts, trend=trend).findall(".//svg/*"):
        lengths = [shape.get(name, "0").rstrip("%") for name in ("x", "y", "width", "height", "cx", "cy")]
        assert all(0 <= float(length) <= 200 for length in lengths)


def test_an_invalid_run_lists_its_problems(project):
    project.config({"target": {"url": "http://127.0.0.1:9"}, "evals": [{"id": "a", "sned": "<hi>"}]})
    page = parsed(project.run().file("report.html"))
    assert text(page.find(".//h1")) == "evalgate could not start"
    assert "Did you mean send ?" in text(page.find(".//header"))
    assert [each.get("id") for each in page.iter("section")] == ["Run"]


def test_a_stopped_run_says_which_cases_never_ran(tmp_path):
    stop = Stop(verdict="inconclusive", message="the deadline passed")
    page = parsed(drawn(stored(tmp_path, 2, lambda number: [] if number else {"checks": [check(True)]}, stop=stop)))
    assert "the deadline passed" in text(page.find(".//header"))
    assert text(rows(page)["faq/1"]) == "faq/1 the run ended before it got to this case COULD NOT RUN"
    assert "Left out" not in text(section(page, "Cases"))


def test_only_web_addresses_become_links(tmp_path):
    links = [Link(label="Foundry", url="https://example.com/?a=1&b"), Link(label="Bad", url="javascript:alert(1)")]
    origin = Origin(commit="abc", pull_request=7, run_url="https://example.com/o/r/actions/runs/1")
    page = one_case(tmp_path, {"checks": [check(True)]}, links=links, origin=origin)
    assert [each.get("href").removeprefix("https://example.com/") for each in page.find(".//main").iter("a")] == [
        "o/r/pull/7",
        "o/r/commit/abc",
        "o/r/actions/runs/1",
        "?a=1&b",
        "#case=faq/0",
    ]


def test_markup_stays_text_in_every_field(tmp_path):
    page = parsed(drawn(hostile_run(tmp_path)))
    assert [len(page.findall(f".//{tag}")) for tag in ("script", "style", "img")] == [1, 1, 0]
    assert not [name for each in page.iter() for name in each.attrib if name.startswith("on") or name == "src"]
    assert having(page, "agent")[0].text == HOSTILE
