"""Renders the page."""

from collections.abc import Iterator
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from evalgate.report.report import Report


def render_html(report: Report) -> Iterator[str]:
    loader = FileSystemLoader(Path(__file__).parent.parent / "templates")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    return environment.get_template("report.html.jinja").generate(report=report)
