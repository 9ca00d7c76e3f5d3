"""Writes the files that are drawn from the records."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from evalgate.base.errors import writing
from evalgate.base.files import replace_file
from evalgate.base.records import Manifest
from evalgate.report.comment import render_comment
from evalgate.report.html.page import render_html
from evalgate.report.junit import render_junit
from evalgate.report.report import Report
from evalgate.report.results import render_results

_TEMPLATES = Path(__file__).parent / "templates"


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


def template_digests(manifest: Manifest) -> dict[str, str]:
    sources = {path.relative_to(_TEMPLATES).as_posix(): path.read_bytes() for path in sorted(_TEMPLATES.rglob("*.*"))}
    if manifest.comment_template is not None:
        sources["report.template"] = manifest.comment_template.encode(errors="replace")
    return {name: hashlib.sha256(source).hexdigest() for name, source in sources.items()}
