"""How far the pass rate, scores, latency, tokens and cost moved, with 95% intervals. They are shown, and never gate."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from evalgate.gate.decision import CaseResult, Delta
from evalgate.gate.metrics import mean

FEWEST_CASES = 5  # for an interval on a figure that has no known range
_RATE, _SCORE, _MEASURE = range(3)  # the kinds of figure, in the order shown


class _Figure(NamedTuple):
    kind: int  # since a score may have any name, even that of a measure
    name: str


_PASS_RATE = _Figure(_RATE, "pass_rate")
_LATENCY = _Figure(_MEASURE, "latency_s")
_TOKENS = _Figure(_MEASURE, "total_tokens")
_COST = _Figure(_MEASURE, "cost_usd")


def deltas_of(pairs: Iterable[tuple[CaseResult, CaseResult]], same_clock: Collection[str]) -> tuple[Delta, ...]:
    """From each case on the baseline and here. `same_clock` names the targets whose latencies can be compared."""
    values_before: dict[_Figure, list[float]] = defaultdict(list)
    values_here: dict[_Figure, list[float]] = defaultdict(list)
    for before, here in pairs:
        means_before = _means(before)
        for figure, value in _means(here).items():
            if figure == _LATENCY and here.target not in same_clock:
                continue
            if figure in means_before:
                values_before[figure].append(means_before[figure])
                values_here[figure].append(value)
    figures = sorted(values_here, key=lambda figure: figure.kind)
    return tuple(_delta(figure, values_before[figure], values_here[figure]) for figure in figures)


def _means(case: CaseResult) -> dict[_Figure, float]:
    """Each figure's mean over the planned trials, so that a case counts once however often it ran."""
    values: dict[_Figure, list[float]] = defaultdict(list)
    for attempt in case.planned:
        if not attempt.graded:
            continue
        values[_PASS_RATE].append(attempt.disposition == "passed")
        for name, score in attempt.scores:
            values[_Figure(_SCORE, name)].append(score)
        if attempt.latency_s is not None:
            values[_LATENCY].append(attempt.latency_s)
        if attempt.tokens:  # zero stands for tokens that were not counted
            values[_TOKENS].append(attempt.tokens)
        if attempt.cost_usd is not None:
            values[_COST].append(attempt.cost_usd)
    return {figure: mean(values[figure]) for figure in values}


def _delta(figure: _Figure, before: Sequence[float], here: Sequence[float]) -> Delta:
    """`before` and `here` hold a value for each case, in the same order."""
    interval = None
    if figure.kind == _RATE or len(here) >= FEWEST_CASES:
        interval = _interval(figure, before, here)
    return Delta(figure.name, mean(before), mean(here), interval, len(here))


def _interval(figure: _Figure, before: Sequence[float], here: Sequence[float]) -> tuple[float, float]:
    differences = [value - earlier for earlier, value in zip(before, here, strict=True)]
    lowest = min(*before, *here)
    highest = max(*before, *here)
    if figure.kind == _MEASURE:
        swing = max(abs(difference) for difference in differences)
        ceiling = math.inf
    else:
        swing = max(1, highest - lowest)
        ceiling = top_of_scale(highest) or math.inf
    low, high = paired_interval(differences, swing)
    # What was measured on the baseline leaves only so much room to rise or fall.
    floor = 0 if lowest >= 0 else -math.inf
    return max(low, floor - mean(before)), min(high, ceiling - mean(before))


def top_of_scale(highest: float) -> int | None:
    """The top of the narrowest of judges' usual scales that holds this score; None if none does."""
    for top in (1, 5, 10, 100):
        if top >= highest:
            return top
    return None


def paired_interval(differences: Sequence[float], swing: float) -> tuple[float, float]:
    """Student's interval after one full swing each way is added, so that a few equal cases claim no certainty."""
    padded = [*differences, swing, -swing]
    centre = mean(padded)
    count = len(padded)
    deviations = [difference - centre for difference in padded]
    standard_error = math.hypot(*deviations) / math.sqrt(count * (count - 1))
    margin = student_975(count - 1) * standard_error
    return centre - margin, centre + margin


def student_975(freedom: int) -> float:
    """The 97.5% point of Student's t, by its expansion around the normal: within 1% from 2 degrees of freedom."""
    z = 1.959963984540054  # that of the normal distribution
    terms = [
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    ]
    return math.fsum(term / freedom**power for power, term in enumerate(terms))
