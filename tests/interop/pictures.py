"""Draws the pictures in docs/images: `python -m tests.interop.pictures`. Reduce them to 256 colours afterwards."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from evalgate import pipeline
from evalgate.base.records import Origin
from evalgate.demo.agent import CONFIG, serving
from evalgate.report.comment import render_comment
from evalgate.report.html.page import render_html
from evalgate.store.folder import Store
from tests.interop.browser import chromium
from tests.interop.parts import ROOT
from tests.project import Project
from tests.report.github_markdown import to_html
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


def comment_picture(page, markdown, path):
    header = "<header><b>github-actions</b> commented</header>"
    body = to_html(markdown)
    page.set_content(f"<!doctype html><style>{COMMENT_STYLE}</style><article>{header}<main>{body}</main></article>")
    page.locator("article").screenshot(path=path)


def as_on_a_pull_request(out):
    """The run's report, with the addresses and the commit that the action would have known."""
    report = pipeline.report_of(Store.open(out))
    host = "pr-42.preview.example.com"
    targets = [each.model_copy(update={"location": host, "url": f"https://{host}"}) for each in report.manifest.targets]
    run_url = "https://github.example.com/acme/shop/actions/runs/1"
    origin = Origin(commit="4f2a9c1".ljust(40, "0"), repository="acme/shop", pull_request=42, run_url=run_url)
    changes = {"targets": targets, "origin": origin, "report_url": f"{run_url}/artifacts/1"}
    return replace(report, manifest=report.manifest.model_copy(update=changes))


def broken_demo(folder):
    for name in (CONFIG.name, "quotes.csv"):
        shutil.copy(CONFIG.parent / name, folder)
    with serving(broken=True) as url:
        return Project(folder).run("--url", url)


def report_picture(page, html, path):
    page.set_viewport_size({"width": 1100, "height": 1400})
    page.set_content(html)
    page.locator(".group details").first.evaluate("(row) => { row.open = true }")
    page.screenshot(path=path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as demo, tempfile.TemporaryDirectory() as desk:
        comment = render_comment(as_on_a_pull_request(broken_demo(Path(demo)).out))
        run = pull_request(Project(Path(desk)), earlier_runs=1, pause_s=0.2, repeats=5, gate={"mode": "regression"})
        report = "".join(render_html(as_on_a_pull_request(run.out)))
    with chromium() as browser:
        comment_picture(browser.new_page(), comment, IMAGES / "comment.png")
        report_picture(browser.new_page(), report, IMAGES / "report.png")
