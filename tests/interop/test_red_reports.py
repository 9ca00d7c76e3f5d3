"""The report of each red run shows why, in Chromium and in Firefox. real_reports.py has promptfoo and DeepEval."""

import re

import pytest
from playwright.sync_api import expect

from evalgate.report.html.page import render_html
from tests.fakes.agent import Agent
from tests.interop.browser import PHONE, WIDE
from tests.interop.test_report_views import OPEN, ROWS, browser, opened, row, search, visit  # noqa: F401
from tests.project import Project
from tests.report import red_runs
from tests.report.pull_requests import PULL_REQUESTS, as_on_a_pull_request
from tests.report.support_desk import pull_request

# ruff: noqa: F811


def private(project):
    with Agent() as agent:
        return red_runs.private(project, agent)


RUNS = {
    "causes": PULL_REQUESTS["two-causes"],
    "desk": lambda project: pull_request(project, earlier_runs=1),
    "pytest": red_runs.pytest_suite,
    "junit": red_runs.junit_suite,
    "function": red_runs.raising_function,
    "seat": red_runs.wrong_seat,
    "tokens": red_runs.watched_tokens,
    "flaky": red_runs.flaky_on_both_sides,
    "targets": red_runs.two_targets,
    "private": private,
    "outage": red_runs.outage,
    "fall": red_runs.confirmed_fall,
}
either_width = pytest.mark.parametrize("viewport", [WIDE, PHONE], ids=["wide", "phone"])


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    for name, run in RUNS.items():
        report = as_on_a_pull_request(run(Project(tmp_path_factory.mktemp(name))).out)
        (folder / f"{name}.html").write_text("".join(render_html(report)), "utf-8")
    return folder


def assert_only_open_and_in_view(page, case):
    expect(page.locator(OPEN)).to_have_text([case])
    expect(page.locator(OPEN)).to_be_in_viewport()
    tools = page.locator(".tools").bounding_box()
    assert page.locator(OPEN).bounding_box()["y"] >= tools["y"] + tools["height"]


@either_width
def test_a_copied_address_opens_on_the_case_that_was_opened_last(visit, viewport):
    page = visit("causes", viewport)
    opened(page, "orders/110")
    second = opened(page, "orders/130")
    expect(page).to_have_url(re.compile("130"))
    assert_only_open_and_in_view(visit(page.url, viewport), "orders/130")

    link = second.get_by_role("link", name="Link to this case").evaluate("(link) => link.href")
    assert_only_open_and_in_view(visit(link, viewport), "orders/130")


def test_an_unknown_case_says_so(visit, reports):
    page = visit(f"{(reports / 'causes.html').as_uri()}#case=orders/999")
    expect(page.locator("[role=status]")).to_have_text("This report lists no case “orders/999”.")
    expect(page.locator("[role=status]")).to_be_in_viewport()


def test_back_stays_in_the_report(visit, reports):
    page = visit(f"{(reports / 'causes.html').as_uri()}#case=orders/110")
    opened(page, "orders/130")
    expect(page).to_have_url(re.compile("130"))
    page.get_by_role("link", name="Suite").dispatch_event("click")  # Playwright's own click would scroll first
    page.evaluate("history.back()")
    expect(row(page, "orders/130")).to_be_in_viewport()
    page.evaluate("history.back()")
    assert_only_open_and_in_view(page, "orders/110")


@pytest.mark.parametrize("name", ["pytest", "junit"])
def test_a_failed_test_shows_its_line_source_output_and_traceback(visit, name):
    page = visit(name, PHONE)
    failed, crashed, _ = page.locator(ROWS).all()
    expect(failed.locator(".code dt")).to_have_text(["Failed at", "Source", "Printed", "Traceback"])
    texts = ["tests/test_shop.py:11", "assert polite", "the agent said: Go away.", "AssertionError"]
    expect(failed.locator(".code dd:visible")).to_contain_text(texts)

    expect(crashed.locator("summary.line small")).to_have_text("the test raised KeyError: 'ada'")
    crashed.locator("summary").first.click()
    texts = ["tests/test_shop.py:18", 'order_of("ada")', "looking up <b>Ada</b>", "return {}[customer]"]
    expect(crashed.locator(".code dd:visible")).to_contain_text(texts)
    assert "error_event" not in page.locator("main").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_rows_show_a_watched_figure_and_open_on_the_trial_that_moved(visit):
    page = visit("tokens")
    moves = [f"On small: total_tokens 100 → {tokens:,}" for tokens in range(1000, 200, -100)]
    expect(page.locator(".line small")).to_have_text(moves)
    table = page.get_by_role("group", name="Against the baseline")
    expect(table.get_by_role("row", name="Tokens per trial")).to_contain_text("+275")

    page.get_by_role("link", name="faq/6").click()
    first = row(page, "faq/6").locator(".attempt").first
    expect(first.locator(".titles p")).to_contain_text(["small · On main", "small · Now · Trial 2"])
    expect(first).to_contain_text("1,100 input")


def test_all_that_a_case_shows_is_searched(visit):
    page = visit("desk")
    cases = {"inventory service": "stock", "with no apology": "refund", "closed_qa": "refund", "smoke": "refund"}
    for query, case in cases.items():
        search(page, "", "")
        search(page, query, "1 case matches")
        expect(page.locator(f"{ROWS} > .line code")).to_have_text([case])
        expect(page.locator("mark:visible").first).to_have_text(query)
    search(visit("pytest"), "the agent said", "1 case matches")


def test_a_match_in_the_baseline_says_so(visit):
    page = visit("desk")
    search(page, "I have refunded", "1 case matches")
    expect(page.locator(".found")).to_have_text(re.compile("^On main: .*I have refunded"))


def test_calls_are_aligned_and_the_argument_that_differs_has_both_values(visit):
    seat = opened(visit("seat"), "seat")
    before, now = seat.locator(".tool:visible", has_text="seat:").all()
    expect(before.locator("del")).to_have_text('"23A"')
    expect(now.locator("ins")).to_have_text('"1A"')
    assert before.bounding_box()["y"] == now.bounding_box()["y"]
    expect(seat.locator(".absent:visible")).to_have_text("no such call")
    expect(seat.locator("summary.line")).to_contain_text('seat is "1A", not "23A"')


def test_a_flaky_case_has_a_pass_beside_its_failure_and_keeps_the_sides_apart(visit):
    case = opened(visit("flaky"), "faq/0")
    expect(case.locator(".titles b")).to_have_text(["PASSED", "FAILED"])
    others = ["Now · Other attempts: 1 passed, 1 failed", "On main · Other attempts: 3 failed, 1 passed"]
    expect(case.locator(".others > summary")).to_have_text(others)


def test_each_count_and_answer_names_its_target(visit):
    page = visit("targets")
    expect(page.locator("header")).to_contain_text("1 of 2 cases failed on small")
    expect(page.locator(".tiles .fail")).to_contain_text("of 4: 2 cases on 2 targets")
    expect(page.get_by_role("radio", name="Passed on all 1")).to_be_visible()
    expect(row(page, "sum").locator("summary.line small")).to_have_text('On small: Expected to equal "25", got 26')


def test_a_private_report_names_every_failed_check_and_a_command_that_shows_more(visit):
    case = opened(visit("private"), "triage")
    checks = "contains (line 7), contains (line 8), matches (line 9), equals (line 10)"
    expect(case.locator("summary.line")).to_contain_text(checks)
    expect(case.locator(".rerun")).to_contain_text("--filter triage --no-private")


def test_the_trends_cost_does_not_fall_because_cases_could_not_run(visit):
    cost = visit("outage").locator("#Trend figure", has_text="Cost")
    expect(cost).to_contain_text("$0.0060")
    expect(cost).not_to_contain_text("$0.0030")
    expect(cost).to_contain_text("could not run")


def test_an_interval_that_includes_zero_says_why_the_fall_is_confirmed(visit):
    baseline = visit("fall").locator("#Baseline")
    expect(baseline.get_by_role("row", name="Trials passed").first).to_contain_text("to 0.0 pts")
    expect(baseline).to_contain_text("extra trials, so the verdict can be surer than its intervals")


def test_an_exception_shows_its_type_its_first_lines_and_the_teams_frame(visit):
    case = opened(visit("function"), "book")
    expect(case.locator("summary.line")).to_contain_text("ValidationError: 2 validation errors for Booking seat")
    expect(case.locator(".code")).to_contain_text('app.py", line 8, in answer')
    expect(case).not_to_contain_text("asyncio")
