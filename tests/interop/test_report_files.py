"""Attached files in the report, in a real browser."""

from tests.files.samples import DARK, SCRIPTED, looks_at
from tests.interop.browser import chromium
from tests.suites import suite


def test_an_image_is_drawn_and_an_svg_is_not_whatever_its_name(project, agent):
    project.write("a.png", DARK)
    project.write("b.svg", SCRIPTED)
    project.write("c.png", SCRIPTED)
    agent.reply = lambda content: "wrong"
    project.config(suite(agent, looks_at(["a.png", "b.svg", "c.png"])))
    report = project.run().out / "report.html"
    with chromium() as browser:
        page = browser.new_page()
        page.goto(report.as_uri())
        widths = page.locator(".user img").evaluate_all("images => images.map((image) => image.naturalWidth)")
    assert widths == [8, 0]
