"""Plots as inline SVG. Widths are percentages and heights pixels, so that text keeps its size on any screen."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from markupsafe import Markup

from evalgate.base.records import Side, TrendPoint
from evalgate.base.text import clip, counted
from evalgate.gate.decision import CaseResult, Decision, Delta
from evalgate.gate.deltas import top_of_scale
from evalgate.gate.evidence import Try
from evalgate.gate.metrics import trend_point
from evalgate.report import figures
from evalgate.report.report import Report

MOST_SCORES = 12
MOST_TREND_POINTS = 60
_BINS = 16
_TOP, _FLOOR, _HEIGHT = 22, 128, 148
_SPREADS: dict[str, tuple[str, Callable[[float], str]]] = {
    "latency_s": ("Latency", figures.seconds),
    "cost_usd": ("Cost per trial", figures.dollars),
    "tokens": ("Tokens per trial", "{:,.0f}".format),
}
_TRENDS: dict[str, tuple[str, Callable[[float], str]]] = {
    "pass_rate": ("Trials passed", figures.percent),
    "latency_p50_s": ("Latency p50", figures.seconds),
    "cost_usd": ("Cost of running each case once", figures.dollars),
}
_BAR = Markup('<rect class="{}" x="{:.1f}%" y="{:.0f}" width="{:.1f}%" height="{:.0f}" rx="2"/>')
_LINE = Markup('<line class="{}" x1="{:.1f}%" y1="{:.0f}" x2="{:.1f}%" y2="{:.0f}"/>')
_DOT = Markup('<circle class="{}" cx="{:.1f}%" cy="{:.0f}" r="3.5"><title>{}</title></circle>')
_TEXT = Markup('<text class="{}" x="{:.1f}%" y="{:.0f}">{}</text>')


class Plot(NamedTuple):
    title: str
    caption: str
    described: str  # for those who cannot see it
    height: int
    shapes: Markup


def run_plots(report: Report) -> list[Plot]:
    """Scores, latency and cost, each against the baseline if there is one. Tokens stand in for an unknown cost."""
    decision, comparison = report.decision, report.decision.comparison
    deltas = {delta.name: delta for delta in comparison.deltas} if comparison else {}
    trials: dict[Side, list[Try]] = {
        "baseline": _graded(comparison.baseline_cases.values()) if comparison else [],
        "head": _graded(decision.cases),
    }
    latency, cost = (_spread(figure, trials, deltas.get(figure)) for figure in ("latency_s", "cost_usd"))
    return [plot for plot in (_scores(decision, deltas), latency, cost or _spread("tokens", trials, None)) if plot]


def _scores(decision: Decision, deltas: Mapping[str, Delta]) -> Plot | None:
    if decision.counts.pass_rate is None:
        return None
    means = [("pass_rate", decision.counts.pass_rate), *decision.metrics.scores.items()]
    rate = "trials passed" if "pass_rate" in deltas else "pass rate"
    shapes, phrases, y = [], [], 12
    for name, mean in means[: 1 + MOST_SCORES]:
        delta, show = deltas.get(name), figures.percent if name == "pass_rate" else figures.number
        values = {"head": delta.head, "baseline": delta.baseline} if delta else {"head": mean}
        highest = max(values.values())
        label = rate if name == "pass_rate" else clip(name, 24)
        shown = " → ".join(map(show, reversed(values.values())))
        phrases.append(f"{label} {shown}")
        shapes += [_TEXT.format("name", 0, y, label), _TEXT.format("end", 100, y, shown)]
        scale = top_of_scale(highest) or _ceiling(highest)
        for place, (side, value) in enumerate(values.items()):
            bar_y = y + 6 + 7 * place
            shapes.append(_BAR.format("track", 0, bar_y, 100, 5))
            shapes.append(_BAR.format(side, 0, bar_y, _along(value, scale) * 100, 5))
        y += 23 + 7 * len(values)
    caption = "Means over the cases that both sides graded" if deltas else "Means over the graded trials"
    more = f"; {len(means) - len(phrases):,} more are in results.json" if len(means) > len(phrases) else ""
    return Plot("Scores", caption + more, "; ".join(phrases), y - 16, Markup().join(shapes))


def _ceiling(value: float) -> float:
    """The next round number: an axis ends there."""
    value = min(1e300, max(1e-9, value))
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1, 1.5, 2, 3, 4, 5, 6, 8, 10) if step * unit >= value * (1 - 1e-9))


def _along(value: float, end: float) -> float:
    """From 0 to 1, whatever figure an agent or a judge reported."""
    return 1 if value >= end else value / end if value > 0 else 0


def _graded(cases: Iterable[CaseResult]) -> list[Try]:
    return [entry for case in cases for entry in case.planned if entry.graded]


def _spread(figure: str, trials: Mapping[Side, list[Try]], delta: Delta | None) -> Plot | None:
    """A histogram of one figure of the graded trials."""
    title, show = _SPREADS[figure]
    sides: dict[Side, list[float]] = {}
    for side, entries in trials.items():
        if measured := [value for value in map(attrgetter(figure), entries) if value is not None]:
            sides[side] = measured
    if not any(sides.get("head", ())):
        return None
    end = _ceiling(max(map(max, sides.values())))
    shares = {side: _binned(values, end) for side, values in sides.items()}
    tallest = max(max(bins.values()) for bins in shares.values())
    shapes = [_LINE.format("rule", 0, _TOP, 100, _TOP), _TEXT.format("start", 0, _TOP - 6, f"{tallest:.0%} of trials")]
    width = 100 / _BINS
    for place, (side, bins) in enumerate(shares.items()):
        slot = (width - 1) / len(shares)
        for index, share in sorted(bins.items()):
            height = max(2, round(share / tallest * (_FLOOR - _TOP)))
            shapes.append(_BAR.format(side, index * width + 0.5 + place * slot, _FLOOR - height, slot, height))
    shapes += _axis("0", show(end / 2), show(end))
    means = f"Mean {show(delta.baseline)} → {show(delta.head)}" if delta else None
    span = f"{counted(len(sides['head']), 'trial')}, from {show(min(sides['head']))} to {show(max(sides['head']))}"
    return Plot(title, means or span, span, _HEIGHT, Markup().join(shapes))


def _binned(values: Sequence[float], end: float) -> dict[int, float]:
    counts = Counter([int(_along(value, end) * (_BINS - 1e-6)) for value in values])
    return {index: count / len(values) for index, count in counts.items()}


def _axis(start: str, middle: str, end: str) -> Iterator[Markup]:
    yield _LINE.format("axis", 0, _FLOOR, 100, _FLOOR)
    for anchor, x, label in (("start", 0, start), ("middle", 50, middle), ("end", 100, end)):
        yield _TEXT.format(anchor, x, _FLOOR + 17, label)


def trend_plots(report: Report) -> list[Plot]:
    """The base branch's earlier runs, and this one after them."""
    earlier = report.manifest.trend[-MOST_TREND_POINTS:]
    drawable = [figure for figure in _TRENDS if any(getattr(point, figure) is not None for point in earlier)]
    if not drawable:
        return []
    points = [*earlier, trend_point(report.manifest, report.decision.cases)]
    return [_trend(points, figure) for figure in drawable]


def _trend(points: Sequence[TrendPoint], figure: str) -> Plot:
    title, show = _TRENDS[figure]
    last = len(points) - 1
    values = {index: value for index, point in enumerate(points) if (value := getattr(point, figure)) is not None}
    top = 1 if figure == "pass_rate" else _ceiling(max(values.values()))
    shapes = [_LINE.format("rule", 0, _TOP, 100, _TOP), _TEXT.format("start", 0, _TOP - 8, show(top))]
    shapes += _axis(points[0].started_at[:10], "", "now")
    dots, before = [], None
    for index, value in values.items():
        point, side = points[index], "head" if index == last else "baseline"
        spot = (2 + 96 * index / last, _FLOOR - _along(value, top) * (_FLOOR - _TOP))
        if before:
            shapes.append(_LINE.format(side, *before, *spot))
        dots.append(_DOT.format(side, *spot, f"{point.started_at[:10]} {(point.commit or '')[:7]}: {show(value)}"))
        before = spot
    newest = [value for index, value in values.items() if index < last][-1]
    here = f"; now: {show(values[last])}" if last in values else ""
    caption = f"Last on the base branch: {show(newest)}{here}"
    return Plot(title, caption, ", ".join(map(show, values.values())), _HEIGHT, Markup().join(shapes + dots))
