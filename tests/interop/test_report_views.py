"""Reading and sharing `report.html`, in Chromium and in Firefox; and the comment as a reviewer first sees it."""

import html
import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from evalgate.base.manifest import PlannedEval
from evalgate.report.html.page import render_html
from tests.fakes.server import Response
from tests.gate.scene import Scene
from tests.interop.browser import PHONE, WIDE, chromium, firefox
from tests.interop.pictures import drawn_comment
from tests.project import Project
from tests.report import pull_requests
from tests.report.github_markdown import Rendered
from tests.report.pull_requests import PULL_REQUESTS, SNAPSHOTS, as_on_a_pull_request
from tests.report.records import check, stored, turn
from tests.report.support_desk import pull_request

ROWS = ".group > :visible"
OPEN = ".group > [open] > summary code"
expect.set_options(timeout=60_000)  # the machine may be busy


def wrong_argument(project):
    wrong = {"called_tool": "find_order", "with": {"order": 7}}
    evals = [{"id": "lookup", "send": "Where is order 8?", "assert": [wrong]}]
    pull_requests.configure(project, evals=evals, gate={"mode": "all"})
    with pull_requests.shop() as agent:
        return project.run("--url", agent.url).out


def flaky_cases(project):
    cases = dict.fromkeys(map("faq/{}".format, range(900)), "c")
    plan = PlannedEval(id="faq", file="evalgate.yml", line=1, targets=("default",), repeats=10, cases=cases)
    wrong = {"turns": [turn("It is five. " * 300)], "checks": [check(False)]}
    attempts = [
        *(wrong | {"trial": trial} for trial in range(1, 10)),
        {"trial": 10, "turns": [turn("4")], "checks": [check(True)]},
    ]
    return stored(project.folder, 900, lambda _: attempts, evals=[plan]).folder


def undecided(project):
    with ExitStack() as stack:
        scene = Scene(project, stack.enter_context)
        scene.suite(gate={"max_extra_trials": 3})
        scene.store()
        return scene.against_stored(refund="F").out


def many_rows(project):
    return stored(
        project.folder, 4000, lambda n: {"turns": [turn("5", f"Question {n}?")], "checks": [check(n % 2 == 0)]}
    ).folder


RUNS = {
    "desk": lambda project: pull_request(project, earlier_runs=1, repeats=5, gate={"mode": "regression"}).out,
    "targets": lambda project: PULL_REQUESTS["three-targets"](project).out,
    "causes": lambda project: PULL_REQUESTS["two-causes"](project).out,
    "argument": wrong_argument,
    "flaky": flaky_cases,
    "undecided": undecided,
    "many": many_rows,
}


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    for name, run in RUNS.items():
        report = as_on_a_pull_request(run(Project(tmp_path_factory.mktemp(name))))
        (folder / f"{name}.html").write_text("".join(render_html(report)), "utf-8")
    return folder


@pytest.fixture(scope="module", params=[chromium, firefox])
def browser(request, reports):
    """Starts after the runs, since Playwright keeps an event loop running in this thread."""
    with request.param() as started:
        yield started


@pytest.fixture
def visit(browser, reports, closing):
    errors = []

    def open_page(place, viewport=WIDE):
        page = closing(browser.new_context(viewport=viewport)).new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(place if ":" in place else (reports / f"{place}.html").as_uri())
        return page

    yield open_page
    assert [each for each in errors if "favicon.ico" not in each.message] == []  # Firefox's own request


def row(page, case):
    return page.locator(".group > *").filter(has=page.get_by_text(case, exact=True))


def opened(page, case):
    found = row(page, case)
    if found.get_attribute("open") is None:
        found.locator("summary").first.click()
    return found


def search(page, query, status):
    page.locator("[type=search]").fill(query)
    expect(page.locator("[role=status]")).to_have_text(status)


def test_the_address_holds_the_view(visit):
    page = visit("desk")
    page.get_by_role("radio", name="Failed").click()
    search(page, "parcel", "2 cases match")
    opened(page, "shipping/Lima")
    expect(page).to_have_url(re.compile("Lima"))
    page.get_by_role("link", name="Suite").click()
    elsewhere = visit(page.url)
    page.reload()
    for each in (page, elsewhere):
        expect(each.locator("[type=search]")).to_have_value("parcel")
        expect(each.get_by_role("radio", name="Failed")).to_be_checked()
        expect(each.locator(ROWS)).to_have_count(2)
        expect(each.locator(f"{OPEN}:visible")).to_have_text(["shipping/Lima"])

    page.evaluate("history.go(-2)")  # past the link to the section
    expect(page.locator(f"{OPEN}:visible")).to_have_count(0)
    page.evaluate("history.back()")
    expect(page.locator("[type=search]")).to_have_value("")
    expect(page.locator(ROWS)).to_have_count(3)


def test_a_case_in_the_banner_is_a_link_that_no_filter_defeats(visit):
    page = visit("desk")
    page.get_by_role("radio", name="Passed").click()
    page.locator("header").get_by_role("link", name="shipping/Lima").click()
    expect(page.locator(OPEN)).to_have_text(["shipping/Lima"])
    expect(page.locator(OPEN)).to_be_in_viewport()


def test_a_link_from_the_comment_opens_its_case_below_the_filters(visit, reports):
    link = next(each for each in Rendered((SNAPSHOTS / "two-causes.md").read_text()).links if "orders/140" in each)
    page = visit(f"{(reports / 'causes.html').as_uri()}#{link.partition('#')[2]}")
    expect(page.locator(OPEN)).to_have_text(["orders/140"])
    expect(page.locator(OPEN)).to_be_in_viewport()
    expect(page.get_by_role("radio", name="Failed")).to_be_in_viewport()
    tools = page.locator(".tools").bounding_box()
    assert page.locator(OPEN).bounding_box()["y"] >= tools["y"] + tools["height"]


def test_the_causes_stand_above_the_rows_and_pick_theirs(visit):
    page = visit("causes")
    expect(page.locator(".causes li")).to_have_text(
        [re.compile("59 cases.*lookup_order"), re.compile("refund.*7 days")]
    )
    expect(page.locator(".causes li").last).to_be_in_viewport()
    page.get_by_role("link", name="59 cases").click()
    expect(page.locator(ROWS)).to_have_count(59)
    page.get_by_role("radio", name="All").click()
    expect(page.locator(ROWS)).to_have_count(61)


def test_three_targets_are_told_apart(visit):
    page = visit("targets")
    expect(page.locator("header")).to_contain_text("10 on tiny, 1 on small")
    small = page.get_by_role("group", name="By target").get_by_role("row", name="small")
    expect(small).to_have_text(re.compile(r"91.7% \(11 of 12\).* ms\$0.00075"))
    expect(small).to_be_in_viewport()
    for name, rows in {"Targets disagree": 11, "Passed on all": 1, "Failed on any target": 11, "All rows": 12}.items():
        page.get_by_role("radio", name=f"{name} {rows}", exact=True).click()
        expect(page.locator(ROWS)).to_have_count(rows)
    answers = [each.bounding_box() for each in opened(page, "refund").locator(".agent").all()]
    assert len({box["x"] for box in answers}) == 3
    assert len({box["y"] for box in answers}) == 1
    assert all(each.bounding_box()["height"] < 25 for each in page.locator(".heads span").all())


def test_phrases_are_searched_and_matches_are_marked(visit):
    page = visit("desk")
    search(page, "7 days", "1 case matches")
    expect(page.locator("mark:visible")).to_have_text(["7 days"])
    for ours in ("Link to this case", "Other attempts"):
        search(page, ours, "0 cases match")
    search(page, '"money back" "support team"', "1 case matches")
    search(page, "shipping/os", "2 cases match")
    search(page, '"Lima in 7"', "1 case matches")
    expect(opened(page, "shipping/Lima").locator(".agent:visible mark")).to_have_text(["Lima in", "7"])
    search(page, "(.*", "0 cases match")
    search(page, "", "")
    expect(page.locator("mark")).to_have_count(0)


def test_the_row_says_which_argument_differs(visit):
    page = visit("argument", PHONE)
    expect(page.locator("summary.line small")).to_contain_text("order is 8, not 7")
    assert page.locator("summary.line small").evaluate("(line) => line.scrollHeight <= line.clientHeight + 1")


def test_one_trial_of_each_outcome_is_kept(visit):
    page = visit("flaky")
    assert page.evaluate("document.querySelectorAll('.replay:has(b.pass):has(b.fail)').length") == 900
    assert "only in the records" in page.evaluate("document.querySelector('.replay').textContent")


def test_each_figure_has_one_name_and_stays_in_range(visit):
    page = visit("desk")
    table = page.get_by_role("group", name="Against the baseline")
    expect(table.get_by_role("row", name="Trials passed")).to_have_text(re.compile("100%83.1%.* to 0.0 pts$"))
    said = page.locator("main").inner_text()
    assert re.findall(r"Pass rate\s+([\d.]+%)", said) == ["76.9%"]
    assert set(re.findall(r"\bCost[a-z ]*", said)) == {"Cost per trial", "Cost of running each case once"}
    expect(table.get_by_role("row", name="Cost per trial")).to_contain_text(
        page.locator(".tiles strong").last.inner_text()
    )


@pytest.mark.parametrize("viewport", [WIDE, PHONE], ids=["wide", "phone"])
def test_the_two_replies_are_adjacent_with_their_differences_marked(visit, viewport):
    page = visit("desk", viewport)
    lima = opened(page, "shipping/Lima")
    before, now = (each.bounding_box() for each in lima.locator(".agent:visible").all())
    assert 0 <= now["y"] - before["y"] < before["height"] + 80
    expect(lima.locator("del, ins")).to_have_text(["4", "7"])
    for stop in ("Link to this case", "Now · Other attempts", "On main · Other attempts: 4 passed", "stock"):
        page.keyboard.press("Tab")
        expect(page.locator(":focus")).to_contain_text(stop)
    assert row(page, "refund").bounding_box()["y"] < page.locator("figure").first.bounding_box()["y"]


def test_each_failure_says_whether_it_blocks(visit):
    expect(row(visit("undecided"), "refund").locator("em")).to_have_text(["does not block", "undecided"])
    page = visit("desk")
    expect(row(page, "shipping/Lima").locator("em")).to_have_text(["blocks", "regressed"])
    expect(row(page, "shipping/Perth").locator("em")).to_have_text(["does not block", "flaky"])


def test_a_row_without_its_conversation_still_shows_its_question(visit):
    page = visit("many")
    bare = page.evaluate("[...document.querySelectorAll('.group > div.line')].map((each) => each.textContent)")
    assert len(bare) > 1000
    assert all(re.search(r"faq/(\d+)\b.*Question \1\?", each) for each in bare)
    expect(page.locator("label").last).to_have_text("Passed 1,500 of 2,000")


@pytest.mark.parametrize("how", ["src", "srcdoc", "header"])
def test_it_works_in_a_sandbox(visit, reports, serve, how):
    report = (reports / "desk.html").read_text("utf-8")
    source = f'srcdoc="{html.escape(report)}"' if how == "srcdoc" else 'src="/report"'
    framing = f'<iframe sandbox="allow-scripts" width="1200" height="850" {source}></iframe>'
    headers = {"Content-Type": "text/html; charset=utf-8"} | (
        {"Content-Security-Policy": "sandbox allow-scripts"} if how == "header" else {}
    )
    server = serve(lambda request: Response(report if request.path == "/report" else framing, headers=headers))
    page = visit(f"{server.url}/report") if how == "header" else visit(server.url).frame_locator("iframe")
    search(page, "7 days", "1 case matches")
    page.locator("header a", has_text="refund").click()
    expect(page.locator(OPEN)).to_have_text(["refund"])
    expect(page.locator(ROWS)).to_have_count(14)


def test_a_sandbox_without_scripts_keeps_the_filters_and_the_links(visit, reports, serve):
    headers = {"Content-Type": "text/html", "Content-Security-Policy": "sandbox"}
    server = serve(lambda _: Response((reports / "desk.html").read_text("utf-8"), headers=headers))
    page = visit(f"{server.url}/#case=shipping/Lima")
    assert page.get_by_text("A parcel reaches Lima in 7 days.").first.is_visible()
    assert not page.locator("[type=search]").is_visible()
    box = page.locator("[value=infra]").bounding_box()
    page.mouse.click(box["x"] + 10, box["y"] + 10)
    assert page.locator(ROWS).count() == 1


@pytest.mark.parametrize("name", PULL_REQUESTS)
def test_what_blocks_is_in_sight_and_the_comment_fits_a_screen(visit, name):
    comment = drawn_comment(visit("about:blank"), (SNAPSHOTS / f"{name}.md").read_text("utf-8"))
    assert comment.bounding_box()["height"] < (250 if name == "green" else 700)
    in_sight = {
        "green": ["12 of 12 cases passed"],
        "one-regression": ["within 5 days", "within 7 days"],
        "two-causes": ["59 cases", "lookup_order", "within 7 days"],
        "outage": ["4 cases", "the order service is down"],
        "three-targets": ["get_order", "within 7 days", "91.7%"],
        "watched-cost": ["total_cost_usd got worse", "20% is allowed"],
        "changed-suite": ["Removed: refund", "Edited: hours"],
    }
    assert [text for text in in_sight[name] if text not in comment.inner_text()] == []
