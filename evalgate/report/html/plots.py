"""Plots as inline SVG. Widths are percentages and heights pixels, so that text keeps its size on any screen."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from evalgate.base.manifest import TrendPoint
from evalgate.base.records import Side
from evalgate.base.text import clip, counted
from evalgate.gate.decision import CaseResult, Decision, Delta
from evalgate.gate.deltas import top_of_scale
from evalgate.gate.evidence import AttemptSummary
from evalgate.gate.metrics import trend_point
from evalgate.report import figures
from evalgate.report.report import Report

MOST_SCORES = 12
MOST_TREND_POINTS = 60
_BINS = 16
# In pixels from a plot's upper edge.
_TOP = 22
_FLOOR = 128
_HEIGHT = 148
# By figure: the plot's title, and how to write a value.
_HISTOGRAMS: dict[str, tuple[str, Callable[[float], str]]] = {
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


def run_plots(decision: Decision) -> list[Plot]:
    """Scores, latency and cost, each against the baseline if there is one. Tokens stand in for an unknown cost."""
    deltas = {}
    trials: dict[Side, list[AttemptSummary]] = {}
    if decision.comparison:
        deltas = {delta.name: delta for delta in decision.comparison.deltas}
        trials["baseline"] = _graded_trials(decision.comparison.baseline_cases.values())
    trials["head"] = _graded_trials(decision.cases)

    scores = _scores_plot(decision, deltas)
    latency = _histogram("latency_s", trials, deltas.get("latency_s"))
    cost = _histogram("cost_usd", trials, deltas.get("cost_usd"))
    if cost is None:
        cost = _histogram("tokens", trials, deltas.get("total_tokens"))
    return [plot for plot in (scores, latency, cost) if plot]


def _scores_plot(decision: Decision, deltas: Mapping[str, Delta]) -> Plot | None:
    if decision.counts.pass_rate is None:
        return None
    means = [("pass_rate", decision.counts.pass_rate), *decision.metrics.scores.items()]
    shapes = []
    phrases = []
    y = 12
    for name, mean in means[: 1 + MOST_SCORES]:
        delta = deltas.get(name)
        label, shown = _score_in_words(name, mean, delta)
        phrases.append(f"{label} {shown}")
        shapes += [_TEXT.format("name", 0, y, label), _TEXT.format("end", 100, y, shown)]
        values = {"head": mean}
        if delta:
            values = {"head": delta.head, "baseline": delta.baseline}
        shapes += _score_bars(values, y + 6)
        y += 23 + 7 * len(values)

    caption = "Means over the graded trials"
    if deltas:
        caption = "Means over the cases that both sides graded"
    if len(means) > len(phrases):
        caption += f"; {len(means) - len(phrases):,} more are in results.json"
    return Plot("Scores", caption, "; ".join(phrases), y - 16, Markup().join(shapes))


def _score_in_words(name: str, mean: float, delta: Delta | None) -> tuple[str, str]:
    """Its label and its value, which follows the baseline's if there is one."""
    if name == "pass_rate":
        if delta:
            return "trials passed", f"{figures.percent(delta.baseline)} → {figures.percent(delta.head)}"
        return "pass rate", figures.percent(mean)
    if delta:
        return clip(name, 24), f"{figures.number(delta.baseline)} → {figures.number(delta.head)}"
    return clip(name, 24), figures.number(mean)


def _score_bars(values_by_side: Mapping[str, float], top: int) -> Iterator[Markup]:
    highest = max(values_by_side.values())
    scale = top_of_scale(highest) or _round_up(highest)
    for index, (side, value) in enumerate(values_by_side.items()):
        y = top + 7 * index
        yield _BAR.format("track", 0, y, 100, 5)
        yield _BAR.format(side, 0, y, _share_of_axis(value, scale) * 100, 5)


def _round_up(value: float) -> float:
    """The next round number: an axis ends there."""
    value = min(1e300, max(1e-9, value))
    unit = 10.0 ** math.floor(math.log10(value))
    for step in (1, 1.5, 2, 3, 4, 5, 6, 8):
        if step * unit >= value * (1 - 1e-9):
            return step * unit
    return 10 * unit


def _share_of_axis(value: float, end: float) -> float:
    """From 0 to 1, whatever figure an agent or a judge reported."""
    if value >= end:
        return 1
    if value > 0:
        return value / end
    return 0


def _graded_trials(cases: Iterable[CaseResult]) -> list[AttemptSummary]:
    trials = []
    for case in cases:
        for attempt in case.planned:
            if attempt.graded:
                trials.append(attempt)
    return trials


def _histogram(figure: str, trials: Mapping[Side, list[AttemptSummary]], delta: Delta | None) -> Plot | None:
    """How one figure is spread over the graded trials. None if this run measured nothing but zeros."""
    title, show = _HISTOGRAMS[figure]
    values_by_side: dict[Side, list[float]] = {}
    for side, attempts in trials.items():
        for attempt in attempts:
            value = getattr(attempt, figure)
            if value is not None:
                values_by_side.setdefault(side, []).append(value)
    head = values_by_side.get("head", [])
    if not any(head):
        return None

    end = _round_up(max(max(values) for values in values_by_side.values()))
    shapes = [*_histogram_bars(values_by_side, end), *_axis("0", show(end / 2), show(end))]
    span = f"{counted(len(head), 'trial')}, from {show(min(head))} to {show(max(head))}"
    caption = span
    if delta:
        caption = f"Mean {show(delta.baseline)} → {show(delta.head)}"
    return Plot(title, caption, span, _HEIGHT, Markup().join(shapes))


def _histogram_bars(values_by_side: Mapping[Side, list[float]], end: float) -> Iterator[Markup]:
    shares_by_side = {side: _shares_by_bin(values, end) for side, values in values_by_side.items()}
    tallest = max(max(shares.values()) for shares in shares_by_side.values())
    yield _LINE.format("rule", 0, _TOP, 100, _TOP)
    yield _TEXT.format("start", 0, _TOP - 6, f"{tallest:.0%} of trials")

    bin_width = 100 / _BINS
    bar_width = (bin_width - 1) / len(shares_by_side)
    for side_index, (side, shares) in enumerate(shares_by_side.items()):
        for bin_index, share in sorted(shares.items()):
            x = bin_index * bin_width + 0.5 + side_index * bar_width
            height = max(2, round(share / tallest * (_FLOOR - _TOP)))
            yield _BAR.format(side, x, _FLOOR - height, bar_width, height)


def _shares_by_bin(values: Sequence[float], end: float) -> dict[int, float]:
    counts = Counter([int(_share_of_axis(value, end) * (_BINS - 1e-6)) for value in values])
    return {index: count / len(values) for index, count in counts.items()}


def _axis(start: str, middle: str, end: str) -> Iterator[Markup]:
    yield _LINE.format("axis", 0, _FLOOR, 100, _FLOOR)
    for anchor, x, label in (("start", 0, start), ("middle", 50, middle), ("end", 100, end)):
        yield _TEXT.format(anchor, x, _FLOOR + 17, label)


def trend_plots(report: Report) -> list[Plot]:
    """The base branch's earlier runs, and this one after them."""
    earlier = report.manifest.presentation.trend[-MOST_TREND_POINTS:]
    if not earlier:
        return []
    points = [*earlier, trend_point(report.manifest, report.decision.cases)]
    plots = []
    for figure in _TRENDS:
        if any(getattr(point, figure) is not None for point in earlier):
            plot = _trend_plot(points, figure)
            plots.append(plot._replace(caption=plot.caption + _why_incomparable(report, points[-1], figure)))
    return plots


def _why_incomparable(report: Report, now: TrendPoint, figure: str) -> str:
    """The end of a caption, where this run's point is missing or is of other cases than the earlier ones."""
    lost = report.decision.counts.infrastructure_failure
    if lost and getattr(now, figure) is None:
        return f"; now unknown, since {counted(lost, 'case')} could not run"
    if lost:
        return f", without {counted(lost, 'case')} that could not run"
    if label := report.manifest.plan.selection.label:
        return f", of a part of the suite ({clip(label, 60)})"
    return ""


def _trend_plot(points: Sequence[TrendPoint], figure: str) -> Plot:
    """The last of the `points` is this run."""
    title, show = _TRENDS[figure]
    last = len(points) - 1
    values: dict[int, float] = {}  # by the index of their point
    for index, point in enumerate(points):
        value = getattr(point, figure)
        if value is not None:
            values[index] = value
    top = 1.0
    if figure != "pass_rate":
        top = _round_up(max(values.values()))

    shapes = [_LINE.format("rule", 0, _TOP, 100, _TOP), _TEXT.format("start", 0, _TOP - 8, show(top))]
    shapes += _axis(points[0].started_at[:10], "", "now")
    dots = []
    previous = None
    for index, value in values.items():
        point = points[index]
        side = "head" if index == last else "baseline"
        x = 2 + 96 * index / last
        y = _FLOOR - _share_of_axis(value, top) * (_FLOOR - _TOP)
        if previous:
            shapes.append(_LINE.format(side, *previous, x, y))
        commit = point.commit or ""
        dots.append(_DOT.format(side, x, y, f"{point.started_at[:10]} {commit[:7]}: {show(value)}"))
        previous = (x, y)

    earlier_values = [value for index, value in values.items() if index < last]
    caption = f"Last on the base branch: {show(earlier_values[-1])}"
    if last in values:
        caption += f"; now: {show(values[last])}"
    described = ", ".join(show(value) for value in values.values())
    return Plot(title, caption, described, _HEIGHT, Markup().join(shapes + dots))
