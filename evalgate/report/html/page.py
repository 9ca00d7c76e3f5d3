"""Renders the page. The templates only lay out what the views here have worded."""

import base64
import hashlib
from collections.abc import Container, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from evalgate.report.changes import about_baseline
from evalgate.report.edits import cases_named_in_edits
from evalgate.report.html import overview
from evalgate.report.html.conversation import Replay
from evalgate.report.html.grid import Grid
from evalgate.report.html.markup import prose
from evalgate.report.html.plots import Plot, run_plots, trend_plots
from evalgate.report.html.tables import Table, baseline_tables, gate_tables, suite_tables, target_tables
from evalgate.report.report import Report
from evalgate.report.template_cache import TEMPLATES, TemplateCache
from evalgate.report.worsenings import worsenings_of


class Section(NamedTuple):
    title: str
    plots: Sequence[Plot] = ()
    tables: Sequence[Table] = ()
    grid: Grid | None = None
    remark: str = ""
    facts: str = ""

    @property
    def has_content(self) -> bool:
        return any((self.plots, self.tables, self.grid, self.remark, self.facts))


@cache
def _environment() -> Environment:
    return Environment(
        loader=FileSystemLoader(TEMPLATES),
        bytecode_cache=TemplateCache(__file__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,
        auto_reload=False,
    )


def compile_page_templates() -> None:
    for path in TEMPLATES.glob("*.html.jinja"):
        _environment().get_template(path.name)


def render_html(report: Report) -> Iterator[str]:
    worsenings = worsenings_of(report)
    named = report.cases_named_in_reasons | cases_named_in_edits(report.decision.edits)
    for worsening in worsenings:
        named.update(worsening.named)

    style = Markup((TEMPLATES / "report.css").read_text("utf-8"))
    script = Markup((TEMPLATES / "report.js").read_text("utf-8"))
    template = _environment().get_template("report.html.jinja")
    return template.generate(
        policy=_content_security_policy(style, script),
        style=style,
        script=script,
        headline=report.headline,
        verdict=report.decision.verdict,
        reasons=overview.messages(report.decision.reasons, named),
        notes=overview.messages(overview.notes(report, worsenings), named),
        whereabouts=overview.whereabouts(report.manifest),
        tiles=overview.tiles(report),
        tables=target_tables(report),
        sections=_sections(report, named),
    )


def _sections(report: Report, named: Container[str]) -> list[Section]:
    """The parts of the page that have something to show, in order."""
    grid = None
    if report.decision.cases:
        grid = Grid(report, named, _draw_replay)
    sections = [
        Section("Cases", grid=grid),
        Section("Figures", plots=run_plots(report.decision)),
        Section("Gate", tables=gate_tables(report)),
        Section("Baseline", remark=prose(" ".join(about_baseline(report))), tables=baseline_tables(report)),
        Section("Trend", plots=trend_plots(report)),
        Section("Suite", tables=suite_tables(report)),
        Section("Run", facts=overview.run_facts(report)),
    ]
    return [section for section in sections if section.has_content]


def _draw_replay(replay: Replay) -> str:
    return _environment().get_template("replay.html.jinja").render(replay._asdict())


def _content_security_policy(style: str, script: str) -> Markup:
    """Allows our own style and script, and images in the page: no request, and no markup that might slip through."""
    return Markup(
        f"default-src 'none'; style-src 'sha256-{_sha256(style)}'; script-src 'sha256-{_sha256(script)}'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def _sha256(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
