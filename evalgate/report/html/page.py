"""Renders the page. Compiling Jinja is slow, so the templates only lay out what the views here have worded."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from evalgate.report.changes import about_baseline
from evalgate.report.html import overview
from evalgate.report.html.grid import Grid
from evalgate.report.html.markup import prose
from evalgate.report.html.plots import Plot, run_plots, trend_plots
from evalgate.report.html.replay import Replay
from evalgate.report.html.tables import Table, baseline_tables, gate_tables, suite_tables, target_tables
from evalgate.report.report import Report

_TEMPLATES = Path(__file__).parent.parent / "templates"


class Section(NamedTuple):
    title: str
    plots: Sequence[Plot] = ()
    tables: Sequence[Table] = ()
    grid: Grid | None = None
    remark: str = ""
    facts: str = ""


@cache
def _environment() -> Environment:
    layout: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "optimized": False, "auto_reload": False}
    return Environment(loader=FileSystemLoader(_TEMPLATES), autoescape=True, undefined=StrictUndefined, **layout)


def render_html(report: Report) -> Iterator[str]:
    environment = _environment()

    def draw(replay: Replay) -> str:
        return environment.get_template("replay.html.jinja").render(replay._asdict())

    notes = overview.notes(report)
    named = report.cases_named_in([*report.decision.reasons, *notes])
    style, script = (Markup((_TEMPLATES / name).read_text("utf-8")) for name in ("report.css", "report.js"))
    return environment.get_template("report.html.jinja").generate(
        policy=_policy(style, script),
        style=style,
        script=script,
        headline=report.headline,
        verdict=report.decision.verdict,
        reasons=overview.messages(report.decision.reasons, named),
        notes=overview.messages(notes, named),
        whereabouts=overview.whereabouts(report.manifest),
        tiles=overview.tiles(report),
        tables=target_tables(report),
        sections=_sections(report, Grid(report, named, draw) if report.decision.cases else None),
    )


def _sections(report: Report, grid: Grid | None) -> list[Section]:
    """The parts of the page that have something to show, in order."""
    sections = [
        Section("Cases", grid=grid),
        Section("Figures", plots=run_plots(report)),
        Section("Gate", tables=gate_tables(report)),
        Section("Baseline", remark=prose(" ".join(about_baseline(report))), tables=baseline_tables(report)),
        Section("Trend", plots=trend_plots(report)),
        Section("Suite", tables=suite_tables(report)),
        Section("Run", facts=overview.run_facts(report)),
    ]
    return [section for section in sections if any(section[1:])]


def _policy(style: str, script: str) -> Markup:
    """Allows our own style and script, and nothing else: no request, and no markup that might slip through."""
    hashes = [base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in (style, script)]
    return Markup(
        f"default-src 'none'; style-src 'sha256-{hashes[0]}'; script-src 'sha256-{hashes[1]}'; "
        "base-uri 'none'; form-action 'none'"
    )
