"""`report.html` in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from evalgate import pipeline
from evalgate.report.html.grid import FILTERS
from tests.interop.browser import PHONE, WIDE, chromium
from tests.interop.parts import installed
from tests.project import Project
from tests.report.records import HOSTILE, check, hostile_run, stored, turn
from tests.report.support_desk import pull_request
from tests.report.test_size import COSTLY, drawn

ROWS = ".group > :visible"
expect.set_options(timeout=60_000)  # the machine may be busy


@pytest.fixture(scope="module")
def browser(reports):
    """Starts after the runs, since Playwright keeps an event loop running in this thread."""
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Output folders by the kind of run."""
    desk = pull_request(Project(tmp_path_factory.mktemp("desk")), repeats=5, gate={"mode": "regression"})
    hostile = hostile_run(tmp_path_factory.mktemp("hostile"))
    green = stored(tmp_path_factory.mktemp("green"), 1, lambda _: {"checks": [check(True), check(False, soft=True)]})
    pipeline.write_report(hostile)
    pipeline.write_report(green)
    invalid = Project(tmp_path_factory.mktemp("invalid")).run()
    return {"desk": desk.out, "hostile": hostile.folder, "green": green.folder, "invalid": invalid.out}


@pytest.fixture
def visit(browser, closing):
    """Opens a report. The test fails if the page makes a request, opens a dialog or complains."""
    incidents = []

    def open_report(folder, **options):
        address = (folder / "report.html").as_uri()
        page = closing(browser.new_context(**{"viewport": WIDE} | options)).new_page()
        page.on("request", lambda request: request.url == address or incidents.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda incident: incidents.append(incident))
        page.goto(address)
        return page

    yield open_report
    assert incidents == []


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach((each) => { each.open = true })")


@pytest.mark.parametrize("scripts", [True, False])
def test_filter_to_failures_and_read_a_transcript(visit, reports, scripts):
    page = visit(reports["desk"], java_script_enabled=scripts)
    expect(page.locator(ROWS)).to_have_count(14)
    expect(page.get_by_role("searchbox")).to_have_count(int(scripts))

    page.get_by_role("radio", name="Failed").click()
    expect(page.locator(ROWS)).to_have_count(3)
    row = page.locator(ROWS, has_text="shipping/Lima")
    here, before = (row.get_by_text(f"A parcel reaches Lima in {days} days.").first for days in (7, 4))
    expect(here).to_be_hidden()
    row.locator("summary").first.click()
    expect(here).to_be_visible()
    assert here.bounding_box()["y"] == before.bounding_box()["y"]
    assert here.bounding_box()["x"] > before.bounding_box()["x"]


def test_each_filter_shows_as_many_cases_as_it_says(visit, reports):
    page = visit(reports["desk"], java_script_enabled=False)
    assert all(f"[value={mark}]:checked) ~ .grid > .group:not(.{mark})" in page.content() for mark in FILTERS)
    labels = page.locator("label").all()
    assert len(labels) >= 6
    for label in labels:
        label.click()
        expect(page.locator(ROWS)).to_have_count(int(label.locator("small").inner_text()))


def test_search_reads_closed_conversations_and_joins_the_filter(visit, reports):
    page = visit(reports["desk"])
    page.get_by_role("searchbox").fill("REACHES quito")
    expect(page.locator(ROWS)).to_have_count(1)
    expect(page.get_by_role("status")).to_have_text("1 case matches")
    page.get_by_role("radio", name="Failed").click()
    expect(page.get_by_role("status")).to_have_text("0 cases match")
    page.get_by_role("searchbox").clear()
    expect(page.locator(ROWS)).to_have_count(3)


def test_the_keyboard_is_enough(visit, reports):
    page = visit(reports["desk"])
    for key in ("/", "Shift+Tab", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator(ROWS)).to_have_count(1)
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_text("the inventory service is down").first).to_be_visible()


def test_markup_in_a_reply_stays_text(visit, reports):
    page = visit(reports["hostile"])
    unfold(page)
    expect(page.locator(".agent").first).to_have_text(HOSTILE)
    expect(page.locator("img")).to_have_count(0)


def test_the_policy_stops_a_request_even_from_markup_that_slipped_through(browser, reports, serve, tmp_path):
    server = serve(lambda _: None)
    slipped = (
        f'<img src="{server.url}/a"><script>fetch("{server.url}/b")</script><link rel=stylesheet href={server.url}>'
    )
    path = tmp_path / "report.html"
    path.write_text((reports["green"] / "report.html").read_text().replace("</main>", f"{slipped}</main>"))
    with browser.new_page() as page:
        refusals = []
        page.on("console", lambda message: refusals.append(message.text))
        page.goto(path.as_uri())
    assert sum("Content Security Policy" in text for text in refusals) >= 3
    assert server.requests == []


@pytest.mark.parametrize("kind", ["desk", "hostile", "green", "invalid"])
@pytest.mark.parametrize(("scheme", "viewport"), [("light", WIDE), ("dark", PHONE)], ids=["light-wide", "dark-phone"])
def test_axe_finds_nothing_and_nothing_overflows(visit, reports, kind, scheme, viewport):
    page = visit(reports[kind], color_scheme=scheme, viewport=viewport)
    # Passing cases repeat one another, and axe is slow.
    page.evaluate("[...document.querySelectorAll('.group.pass > *')].slice(1).forEach((row) => row.remove())")
    unfold(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
    page.evaluate(installed("browser/node_modules/axe-core/axe.min.js").read_text())
    found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    assert [(each["id"], each["nodes"][0]["html"]) for each in found] == []


def test_the_last_of_20000_failures_can_be_found(visit, tmp_path):
    pipeline.write_report(
        stored(tmp_path, 20_000, lambda n: {"turns": [turn(f"It is {n}. " * 40)], "checks": [check(False)]})
    )
    assert (tmp_path / "report.html").stat().st_size < 10_000_000
    page = visit(tmp_path)
    page.locator("[type=search]").fill("faq/19999")
    # Not `expect`, which describes the whole page each time that it has to wait.
    assert page.locator("[role=status]:not(:empty)").text_content() == "1 case matches"
    assert 'Expected to equal "4", got It is 19999.' in page.locator(".group > :not([hidden])").text_content()


def test_20000_failures_each_keep_a_line_that_says_why(tmp_path):
    failure = {"turns": [turn(COSTLY * 100)], "checks": [check(False, expected=COSTLY * 50)]}
    html = drawn(tmp_path, 20_000, lambda _: failure, ids="a-long-name-of-an-eval/and-of-its-row-{}")
    listed = re.findall(r"-(\d+)</code> <em[^<]+</em> What is[^<]+<small>Expected [^<]+, got <q>[^<]+</q>", html)
    assert listed == list(map(str, range(20_000)))
    replayed = html.count('class="replay"')
    assert replayed > 500
    assert f"the conversations of {20_000 - replayed:,} listed cases" in html
