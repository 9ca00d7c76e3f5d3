"""Writes the files that are drawn from the records."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from evalgate.base.errors import writing
from evalgate.base.files import replace_file
from evalgate.base.manifest import Manifest
from evalgate.report.comment import default_template, render_comment
from evalgate.report.html.page import compile_page_templates, render_html
from evalgate.report.junit import render_junit
from evalgate.report.report import Report
from evalgate.report.results import render_results
from evalgate.report.template_cache import TEMPLATES


def write_outputs(report: Report, folder: Path) -> None:
    _write(folder / "results.json", render_results(report))
    write_summary(report, folder)
    _write(folder / "junit.xml", render_junit(report))
    _write(folder / "report.html", render_html(report))


def write_summary(report: Report, folder: Path) -> None:
    """The one output that shows `report_url`, which is known only once the report is uploaded."""
    _write(folder / "summary.md", [render_comment(report)])


def _write(path: Path, pieces: Iterable[str]) -> None:
    with writing(path):
        replace_file(path, pieces)


def compile_templates() -> None:
    """Fills the cache. The image does so as it is built, since each run starts a new container."""
    default_template()
    compile_page_templates()


def template_digests(manifest: Manifest) -> dict[str, str]:
    sources = {}
    for path in sorted(TEMPLATES.rglob("*.*")):
        sources[path.relative_to(TEMPLATES).as_posix()] = path.read_bytes()
    if manifest.presentation.comment_template is not None:
        sources["report.template"] = manifest.presentation.comment_template.encode(errors="replace")
    return {name: hashlib.sha256(source).hexdigest() for name, source in sources.items()}
