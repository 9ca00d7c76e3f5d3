"""Plots as inline SVG. Widths are percentages and heights pixels, so that text keeps its size on any screen."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from markupsafe import Markup

from evalgate.gate.decision import CaseResult, Shift
from evalgate.model import TrendPoint
from evalgate.report import figures
from evalgate.report.report import Report
from evalgate.values import clip, counted

MOST_SCORES = 12
MOST_TREND_POINTS = 60
_BINS = 16
_TOP, _FLOOR, _HEIGHT = 22, 128, 148
_SPREADS: dict[str, tuple[str, Callable[[float], str]]] = {
    "latency_s": ("Latency", figures.seconds),
    "cost_usd": ("Cost", figures.dollars),
    "tokens": ("Tokens", "{:,.0f}".format),
}
_TRENDS: dict[str, tuple[str, Callable[[float], str]]] = {
    "pass_rate": ("Pass rate", figures.percent),
    "latency_p50_s": ("Latency p50", figures.seconds),
    "cost_usd": ("Cost", figures.dollars),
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
    costs = _spread(report, "cost_usd") or _spread(report, "tokens")
    return [plot for plot in (_scores(report), _spread(report, "latency_s"), costs) if plot]


def _shifts(report: Report) -> dict[str, Shift]:
    comparison = report.decision.comparison
    return {shift.name: shift for shift in comparison.shifts} if comparison else {}


def _scores(report: Report) -> Plot | None:
    decision, shifts = report.decision, _shifts(report)
    if decision.counts.pass_rate is None:
        return None
    means = [("pass_rate", decision.counts.pass_rate), *decision.metrics.scores.items()]
    shapes, phrases, y = [], [], 12
    for name, mean in means[: 1 + MOST_SCORES]:
        shift, show = shifts.get(name), figures.percent if name == "pass_rate" else figures.number
        values = {"head": shift.head, "baseline": shift.baseline} if shift else {"head": mean}
        label = "pass rate" if name == "pass_rate" else clip(name, 24)
        shown = " → ".join(map(show, reversed(values.values())))
        phrases.append(f"{label} {shown}")
        shapes += [_TEXT.format("name", 0, y, label), _TEXT.format("end", 100, y, shown)]
        scale = _ceiling(max(1, *values.values()))
        for place, (side, value) in enumerate(values.items()):
            bar_y = y + 6 + 7 * place
            shapes += [
                _BAR.format("track", 0, bar_y, 100, 5),
                _BAR.format(side, 0, bar_y, max(value, 0) / scale * 100, 5),
            ]
        y += 23 + 7 * len(values)
    caption = "Means over the cases that both sides graded" if shifts else "Means over the graded trials"
    more = f"; {len(means) - len(phrases):,} more are in results.json" * (len(means) > len(phrases))
    return Plot("Scores", caption + more, "; ".join(phrases), y - 16, Markup().join(shapes))


def _ceiling(value: float) -> float:
    """The next round number: an axis ends there."""
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1, 2, 3, 5, 10) if step * unit >= value * (1 - 1e-9))


def _measured(cases: Iterable[CaseResult], figure: str) -> list[float]:
    values = map(attrgetter(figure), (entry for case in cases for entry in case.planned if entry.graded))
    return [value for value in values if value is not None]


def _spread(report: Report, figure: str) -> Plot | None:
    """A histogram of one figure of the graded trials."""
    title, show = _SPREADS[figure]
    comparison = report.decision.comparison
    sides = {"head": _measured(report.decision.cases, figure)}
    if comparison and (before := _measured(comparison.baseline_cases.values(), figure)):
        sides = {"baseline": before, **sides}
    if not any(sides["head"]):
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
    shift = _shifts(report).get(figure)
    means = f"Mean {show(shift.baseline)} → {show(shift.head)}" if shift else None
    span = f"{counted(len(sides['head']), 'trial')}, from {show(min(sides['head']))} to {show(max(sides['head']))}"
    return Plot(title, means or span, span, _HEIGHT, Markup().join(shapes))


def _binned(values: Sequence[float], end: float) -> dict[int, float]:
    counts = Counter(int(value / end * (_BINS - 1e-6)) for value in values)
    return {index: count / len(values) for index, count in counts.items()}


def _axis(start: str, middle: str, end: str) -> Iterator[Markup]:
    yield _LINE.format("axis", 0, _FLOOR, 100, _FLOOR)
    for anchor, x, label in (("start", 0, start), ("middle", 50, middle), ("end", 100, end)):
        yield _TEXT.format(anchor, x, _FLOOR + 17, label)


def trend_plots(report: Report) -> list[Plot]:
    """The base branch's earlier runs, and this one after them."""
    manifest, decision = report.manifest, report.decision
    this_run = TrendPoint(
        commit=manifest.origin.commit,
        started_at=manifest.started_at,
        pass_rate=decision.counts.pass_rate,
        latency_p50_s=decision.metrics.latency_p50_s,
        cost_usd=decision.metrics.total_cost_usd,
    )
    earlier = manifest.trend[-MOST_TREND_POINTS:]
    drawable = [figure for figure in _TRENDS if any(getattr(point, figure) is not None for point in earlier)]
    return [_trend([*earlier, this_run], figure) for figure in drawable]


def _trend(points: Sequence[TrendPoint], figure: str) -> Plot:
    title, show = _TRENDS[figure]
    last = len(points) - 1
    values = {index: value for index, point in enumerate(points) if (value := getattr(point, figure)) is not None}
    top = 1 if figure == "pass_rate" else _ceiling(max(values.values()) or 1)
    shapes = [_LINE.format("rule", 0, _TOP, 100, _TOP), _TEXT.format("start", 0, _TOP - 8, show(top))]
    shapes += _axis(points[0].started_at[:10], "", "this run")
    dots, before = [], None
    for index, value in values.items():
        point, side = points[index], "head" if index == last else "baseline"
        spot = (2 + 96 * index / last, _FLOOR - value / top * (_FLOOR - _TOP))
        if before:
            shapes.append(_LINE.format(side, *before, *spot))
        dots.append(_DOT.format(side, *spot, f"{point.started_at[:10]} {(point.commit or '')[:7]}: {show(value)}"))
        before = spot
    newest = [value for index, value in values.items() if index < last][-1]
    caption = f"Last on the base branch: {show(newest)}" + (
        f"; this run: {show(values[last])}" if last in values else ""
    )
    return Plot(title, caption, ", ".join(map(show, values.values())), _HEIGHT, Markup().join(shapes + dots))
