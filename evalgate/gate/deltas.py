"""How far the pass rate, scores, latency and cost moved, with 95% intervals. They are shown, and never gate."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from evalgate.gate.decision import CaseResult, Delta
from evalgate.gate.metrics import mean

FEWEST_CASES = 5  # for an interval on a figure that has no known range
_RATE, _SCORE, _MEASURE = range(3)  # in the order shown; a score may have any name

_Figure = tuple[int, str]


def deltas_of(pairs: Iterable[tuple[CaseResult, CaseResult]], same_clock: Collection[str]) -> tuple[Delta, ...]:
    """From each case on the baseline and here. `same_clock` names the targets whose latencies can be compared."""
    columns: dict[_Figure, list[tuple[float, float]]] = defaultdict(list)
    for before, here in pairs:
        earlier = _figures(before)
        for figure, value in _figures(here).items():
            if figure in earlier and (figure != (_MEASURE, "latency_s") or here.target in same_clock):
                columns[figure].append((earlier[figure], value))
    return tuple(_delta(*figure, columns[figure]) for figure in sorted(columns, key=lambda figure: figure[0]))


def _figures(case: CaseResult) -> dict[_Figure, float]:
    """Means over the planned trials, so that a case counts once however often it ran."""
    values: dict[_Figure, list[float]] = defaultdict(list)
    for entry in case.planned:
        if entry.graded:
            values[_RATE, "pass_rate"].append(entry.disposition == "passed")
            for name, score in entry.scores:
                values[_SCORE, name].append(score)
            for name, value in (("latency_s", entry.latency_s), ("cost_usd", entry.cost_usd)):
                if value is not None:
                    values[_MEASURE, name].append(value)
    return {figure: mean(each) for figure, each in values.items()}


def _delta(kind: int, name: str, pairs: Sequence[tuple[float, float]]) -> Delta:
    before, here = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    if kind != _RATE and len(pairs) < FEWEST_CASES:
        return Delta(name, mean(before), mean(here), None, len(pairs))
    differences = [after - earlier for earlier, after in pairs]
    least, most = min(before + here), max(before + here)
    low, high = paired_interval(differences, max(map(abs, differences)) if kind == _MEASURE else max(1, most - least))
    # What was measured on the baseline leaves only so much room to rise or fall.
    floor = 0 if least >= 0 else -math.inf
    ceiling = math.inf if kind == _MEASURE else top_of_scale(most) or math.inf
    interval = max(low, floor - mean(before)), min(high, ceiling - mean(before))
    return Delta(name, mean(before), mean(here), interval, len(pairs))


def top_of_scale(highest: float) -> int | None:
    """Of the narrowest of judges' usual scales that holds this score."""
    return next((top for top in (1, 5, 10, 100) if top >= highest), None)


def paired_interval(differences: Sequence[float], swing: float) -> tuple[float, float]:
    """Student's interval after one full swing each way is added, so that a few equal cases claim no certainty."""
    padded = [*differences, swing, -swing]
    centre, count = mean(padded), len(padded)
    spread = math.hypot(*(each - centre for each in padded)) / math.sqrt(count * (count - 1))
    margin = student_975(count - 1) * spread
    return centre - margin, centre + margin


def student_975(freedom: int) -> float:
    """The 97.5% point of Student's t, by its expansion around the normal: within 1% from 2 degrees of freedom."""
    z = 1.959963984540054  # that of the normal distribution
    terms = [z, (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96]
    terms.append((3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    terms.append((79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160)
    return math.fsum(term / freedom**power for power, term in enumerate(terms))
