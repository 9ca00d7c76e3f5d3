"""Whether a score, tokens, cost or latency got worse. docs/statistics.md proves the tests' level."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from evalgate.base.records import Manifest, Watch
from evalgate.gate.decision import CaseResult, Drift
from evalgate.gate.evidence import Try
from evalgate.gate.exact import ranked_p
from evalgate.gate.findings import WATCH_SHARE
from evalgate.gate.metrics import mean

LATENCY = "avg_latency_seconds"
MEASURES = {"total_tokens": "tokens", "total_cost_usd": "cost_usd", LATENCY: "latency_s"}  # and the fields of a try
_MOST_NAMED = 3
# A second test, at this share of the level, is of the cases that hold this much of all the spread.
_WIDEST_LEVEL, _WIDEST_SPREAD = 0.3, 0.9
# An unwatched figure is worth a word once it has worsened by this share, and latency by this time too.
_NOTEWORTHY = {"total_tokens": 0.05, "total_cost_usd": 0.05, LATENCY: 0.5}
_NOTEWORTHY_SCORE, _NOTEWORTHY_S = 0.01, 0.05

Pair = tuple[CaseResult, CaseResult]  # one case on the baseline and here


@dataclass(frozen=True, slots=True)
class _Values:
    """One case's figure in each planned trial, turned so that higher is better."""

    case: str
    sign: int
    before: list[float]
    here: list[float]
    lost_before: int  # trials that could have shown a worsening
    lost_here: int

    @property
    def worsening(self) -> float:
        return mean(self.before) - mean(self.here)

    @property
    def at_worst(self) -> tuple[list[float], list[float]]:
        return self.before + [math.inf] * self.lost_before, self.here + [-math.inf] * self.lost_here


def drifts_of(manifest: Manifest, target: str, pairs: Sequence[Pair], *, same_clock: bool) -> Iterator[Drift]:
    rules, live = manifest.gate, manifest.baseline is not None and manifest.baseline.kind == "live"
    level = rules.false_alarm * WATCH_SHARE / len(manifest.targets)

    def values(figure: str) -> list[_Values]:
        signs = {each.comparator[0] for each in rules.thresholds if each.metric == figure}
        lower = figure in MEASURES or signs == {"<"}
        return [_values(figure, *pair, live=live, lower=lower) for pair in pairs if same_clock or figure != LATENCY]

    for watch in rules.watch:
        own, own_level = values(watch.figure), level / len(rules.watch)
        drift = _drift(watch, target, own, own_level, doubt=rules.false_alarm)
        is_open = drift.change != "regressed" and _rests_on_lost_trials(own, own_level, rules.max_infrastructure_rate)
        yield replace(drift, change="unsettled") if is_open else drift
    others = [name for name in _figures(pairs) if name not in (watch.figure for watch in rules.watch)]
    for name in others:
        watch = Watch(figure=name, tolerance=_NOTEWORTHY.get(name, _NOTEWORTHY_SCORE))
        drift = _drift(watch, target, values(name), level / len(others), doubt=0)
        if drift.change == "regressed" and (
            name != LATENCY or (drift.head or 0) > (drift.baseline or 0) + _NOTEWORTHY_S
        ):
            yield replace(drift, watch=None)


def _figures(pairs: Sequence[Pair]) -> list[str]:
    """Not the scores that only repeat whether a case passed."""
    tries = [entry for _, here in pairs for entry in here.planned]
    scores = (name for entry in tries for name, score in entry.scores if entry.soft_misses or score not in (0, 1))
    earlier = (name for before, _ in pairs for entry in before.planned for name, score in entry.scores if score % 1)
    measures = (name for name, field in MEASURES.items() if any(getattr(entry, field) is not None for entry in tries))
    return list(dict.fromkeys((*scores, *earlier, *measures)))


def _measured(figure: str, entry: Try) -> float | None:
    if figure in MEASURES:
        value: float | None = getattr(entry, MEASURES[figure])
        return None if entry.tokens == 0 and figure != LATENCY else value  # no tokens are tokens not counted
    scores = [score for name, score in entry.scores if name == figure]
    return mean(scores) if scores else None


def _values(figure: str, before: CaseResult, here: CaseResult, *, live: bool, lower: bool) -> _Values:
    sign = -1 if lower or any(figure in entry.lower_is_better for entry in here.planned) else 1
    graded = [[_measured(figure, entry) for entry in side.planned if entry.graded] for side in (before, here)]
    then, now = ([sign * value for value in side if value is not None] for side in graded)
    answered = sum(entry.disposition != "infrastructure_failure" for entry in before.planned)
    lost_before = here.eval.repeats - answered if live and now else 0
    return _Values(here.id, sign, then, now, lost_before, len(graded[1]) - len(now) if then else 0)


def _drift(watch: Watch, target: str, cases: Sequence[_Values], level: float, doubt: float) -> Drift:
    cases = [case for case in cases if case.before and case.here]
    if not cases:
        return Drift(watch.figure, target, watch, "undecided" if doubt else "unchanged")
    before = mean([case.sign * mean(case.before) for case in cases])
    here = mean([case.sign * mean(case.here) for case in cases])
    drift = Drift(watch.figure, target, watch, "unchanged", len(cases), before, here)
    worsening, allowed = (
        mean([case.worsening for case in cases]),
        watch.tolerance * (abs(before) if watch.relative else 1),
    )
    if worsening <= allowed or math.isclose(worsening, allowed, abs_tol=1e-12):
        return drift
    p_value = _p_value([(case.before, case.here) for case in cases])
    # A few cases can confirm nothing, however plain their fall.
    doubled = watch.figure in MEASURES and watch.figure != LATENCY and here > 2 * before
    if p_value > max(level, doubt) and not (doubt and (doubled or all(case.worsening >= 0 for case in cases))):
        return drift
    worst = sorted((case for case in cases if case.worsening > 0), key=lambda case: -case.worsening)[:_MOST_NAMED]
    moved = tuple((case.case, case.sign * mean(case.before), case.sign * mean(case.here)) for case in worst)
    return replace(drift, change="regressed" if p_value <= level else "undecided", moved_most=moved)


def _p_value(cases: Sequence[tuple[list[float], list[float]]]) -> float:
    """Ranks alone would miss a few cases that got far worse among many that did not move."""
    finite = [[value for value in (*before, *here) if math.isfinite(value)] or [0] for before, here in cases]
    spreads = [max(values) - min(values) for values in finite]
    widest = sorted(spreads, reverse=True)
    enough = _WIDEST_SPREAD * sum(widest)
    least = next((spread for spread, held in zip(widest, accumulate(widest), strict=True) if held >= enough), 0)
    wide = [case for case, spread in zip(cases, spreads, strict=True) if spread >= least]
    if not any(0 < spread < least for spread in spreads):  # the two tests are one
        return ranked_p(cases)
    return min(ranked_p(cases) / (1 - _WIDEST_LEVEL), ranked_p(wide) / _WIDEST_LEVEL)


def _rests_on_lost_trials(cases: Sequence[_Values], level: float, allowed_rate: float) -> bool:
    """Missing evidence excuses nothing."""
    lost = sum(bool(case.lost_before or case.lost_here) for case in cases)
    if lost <= allowed_rate * len(cases):
        return False
    at_worst = [values for case in cases if all(values := case.at_worst)]
    return lost == len(at_worst) or _p_value(at_worst) <= level
