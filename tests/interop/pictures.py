"""Draws the pictures in docs/images: `python -m tests.interop.pictures`. Reduce them to 256 colours afterwards."""

import tempfile
from pathlib import Path

from evalgate.report.html.page import render_html
from tests.interop.browser import chromium
from tests.interop.parts import ROOT
from tests.project import Project
from tests.report.github_markdown import to_html
from tests.report.pull_requests import SNAPSHOTS, as_on_a_pull_request
from tests.report.support_desk import pull_request

IMAGES = ROOT / "docs" / "images"
COMMENT_STYLE = """
body { margin: 0; font: 14px/1.5 Inter, sans-serif; color: #1f2328 }
article { width: 812px; border: 1px solid #d1d9e0; border-radius: 6px; overflow: hidden }
header { padding: 8px 16px; background: #f6f8fa; border-bottom: 1px solid #d1d9e0; color: #59636e }
header b { color: #1f2328 } main { padding: 16px 16px 0 } main > *, details > * { margin: 0 0 16px }
h3 { font-size: 1.25em; line-height: 1.25; font-weight: 600 } a { color: #0969da } strong, th { font-weight: 600 }
table { border-collapse: collapse; display: block; width: max-content; max-width: 100%; overflow: auto }
td, th { padding: 6px 13px; border: 1px solid #d1d9e0 } tr:nth-child(2n) { background: #f6f8fa }
code { font: 85% monospace; padding: .2em .4em; border-radius: 6px; background: #818b981f; white-space: break-spaces }
strong code { font-weight: 600 } sub { font-size: 75%; line-height: 0 }
pre { padding: 16px; border-radius: 6px; background: #f6f8fa; overflow: auto }
pre code { padding: 0; background: none; white-space: pre }
blockquote { padding: 0 1em; border-left: .25em solid #d1d9e0; color: #59636e } blockquote p { margin: 0 }
"""


def drawn_comment(page, markdown):
    header = "<header><b>github-actions</b> commented</header>"
    body = to_html(markdown)
    page.set_content(f"<!doctype html><style>{COMMENT_STYLE}</style><article>{header}<main>{body}</main></article>")
    return page.locator("article")


def report_picture(page, html, path):
    page.set_viewport_size({"width": 1100, "height": 1300})
    page.set_content(html)
    page.locator(".group details").first.evaluate("(row) => { row.open = true }")
    page.screenshot(path=path)


if __name__ == "__main__":
    comment = (SNAPSHOTS / "two-causes.md").read_text("utf-8")
    with tempfile.TemporaryDirectory() as desk:
        run = pull_request(Project(Path(desk)), earlier_runs=1, pause_s=0.2, repeats=5, gate={"mode": "regression"})
        report = "".join(render_html(as_on_a_pull_request(run.out)))
    with chromium() as browser:
        drawn_comment(browser.new_page(), comment).screenshot(path=IMAGES / "comment.png")
        report_picture(browser.new_page(), report, IMAGES / "report.png")
