"""Whether a score, tokens, cost or latency got worse. docs/reference/statistics.md proves the tests' level."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from evalgate.base.frozen import frozen
from evalgate.base.manifest import Plan, Watch
from evalgate.gate.decision import CaseResult, Drift
from evalgate.gate.evidence import AttemptSummary
from evalgate.gate.exact import MOST_RANKED, ranked_p
from evalgate.gate.metrics import mean
from evalgate.gate.significance import WATCH_SHARE
from evalgate.gate.suite_change import most_trials_a_case

LATENCY = "avg_latency_seconds"
# The figures that are not scores, each with the field of AttemptSummary that holds it.
MEASURES = {"total_tokens": "tokens", "total_cost_usd": "cost_usd", LATENCY: "latency_s"}

# A second test is of only the cases whose values are most widely spread.
_WIDEST_LEVEL = 0.3  # its share of the level
_WIDEST_SPREAD = 0.9  # those cases hold this much of all the spread

# An unwatched figure is worth a word once it has worsened by this share.
_NOTEWORTHY_MEASURE = {"total_tokens": 0.05, "total_cost_usd": 0.05, LATENCY: 0.5}
_NOTEWORTHY_SCORE = 0.01
_NOTEWORTHY_SECONDS = 0.05  # latency must also have risen by this time

Pair = tuple[CaseResult, CaseResult]  # one case on the baseline and here


@frozen(slots=True)
class _CaseValues:
    """One case's figure in each planned trial, multiplied by `sign` so that higher is better."""

    id: str
    sign: int
    before: list[float]
    here: list[float]
    # The trials that gave no value, and could have shown a worsening.
    lost_before: int
    lost_here: int

    @property
    def worsening(self) -> float:
        return mean(self.before) - mean(self.here)

    @property
    def mean_before(self) -> float:
        """In the figure's own direction, as is `mean_here`."""
        return self.sign * mean(self.before)

    @property
    def mean_here(self) -> float:
        return self.sign * mean(self.here)

    @property
    def at_worst(self) -> tuple[list[float], list[float]]:
        """Both sides' values, as if each lost trial had been the best on the baseline and the worst here."""
        return self.before + [math.inf] * self.lost_before, self.here + [-math.inf] * self.lost_here


def trials_of_second_look(plan: Plan) -> int:
    """How many trials each case has when a figure that was in doubt is tested again."""
    return min(MOST_RANKED, most_trials_a_case(max(1, plan.case_count // len(plan.targets))))


def drifts_of(plan: Plan, target: str, looks: Sequence[Sequence[Pair]], *, same_clock: bool) -> Iterator[Drift]:
    """One for each watched figure, and one for each other figure that is confirmed to be noticeably worse.

    The first look has the planned trials. A second has extra ones too.
    """
    gate = plan.gate
    target_level = gate.false_alarm * WATCH_SHARE / len(plan.targets)
    pairs = looks[0]
    may_look_again = any(here.eval.repeats < trials_of_second_look(plan) for _, here in pairs)

    for watch in gate.watch:
        level = target_level / len(gate.watch) / (2 if may_look_again else 1)
        for look in looks:
            cases = _values_by_case(plan, watch.figure, look, same_clock=same_clock)
            drift = _test_drift(watch, target, cases, level, doubt_level=gate.false_alarm)
            if drift.change == "regressed":
                break
            if _rests_on_lost_trials(cases, level, gate.max_infrastructure_rate):
                drift = replace(drift, change="unsettled")
        yield drift

    watched = {watch.figure for watch in gate.watch}
    unwatched = [figure for figure in _informative_figures(pairs) if figure not in watched]
    for figure in unwatched:
        cases = _values_by_case(plan, figure, pairs, same_clock=same_clock)
        watch = Watch(figure=figure, tolerance=_NOTEWORTHY_MEASURE.get(figure, _NOTEWORTHY_SCORE))
        drift = _test_drift(watch, target, cases, target_level / len(unwatched), doubt_level=0)
        if drift.change != "regressed":
            continue
        if figure != LATENCY or (drift.head or 0) > (drift.baseline or 0) + _NOTEWORTHY_SECONDS:
            yield replace(drift, watch=None)


def _informative_figures(pairs: Sequence[Pair]) -> list[str]:
    """The scores and measures of these cases, without the scores that only repeat whether a case passed."""
    attempts_before: list[AttemptSummary] = []
    attempts_here: list[AttemptSummary] = []
    for before, here in pairs:
        attempts_before += before.planned
        attempts_here += here.planned

    figures = []
    for attempt in attempts_here:
        figures += [name for name, score in attempt.scores if attempt.soft_misses or score not in (0, 1)]
    for attempt in attempts_before:
        figures += [name for name, score in attempt.scores if score % 1 != 0]
    for name, field in MEASURES.items():
        if any(getattr(attempt, field) is not None for attempt in attempts_here):
            figures.append(name)
    return list(dict.fromkeys(figures))


def _values_by_case(plan: Plan, figure: str, pairs: Sequence[Pair], *, same_clock: bool) -> list[_CaseValues]:
    if figure == LATENCY and not same_clock:
        return []
    directions = {threshold.comparator[0] for threshold in plan.gate.thresholds if threshold.metric == figure}
    lower_is_better = figure in MEASURES or directions == {"<"}

    cases = []
    for before, here in pairs:
        sign = 1
        if lower_is_better or any(figure in attempt.lower_is_better for attempt in here.planned):
            sign = -1
        values_before = _signed_values(figure, before, sign)
        values_here = _signed_values(figure, here, sign)
        lost_before = lost_here = 0
        if plan.has_live_baseline and values_here:
            answered = sum(attempt.disposition != "infrastructure_failure" for attempt in before.planned)
            lost_before = here.eval.repeats - answered
        if values_before:
            lost_here = sum(attempt.graded for attempt in here.planned) - len(values_here)
        cases.append(_CaseValues(here.id, sign, values_before, values_here, lost_before, lost_here))
    return cases


def _signed_values(figure: str, case: CaseResult, sign: int) -> list[float]:
    """From each planned trial that was graded and has this figure."""
    values = []
    for attempt in case.planned:
        if not attempt.graded:
            continue
        value = value_in(attempt, figure)
        if value is not None:
            values.append(sign * value)
    return values


def value_in(attempt: AttemptSummary, figure: str) -> float | None:
    if figure in MEASURES:
        if attempt.tokens == 0 and figure != LATENCY:  # the tokens were not counted, so the cost is unknown too
            return None
        value: float | None = getattr(attempt, MEASURES[figure])
        return value
    scores = [score for name, score in attempt.scores if name == figure]
    if not scores:
        return None
    return mean(scores)


def _test_drift(watch: Watch, target: str, cases: Sequence[_CaseValues], level: float, doubt_level: float) -> Drift:
    """A worsening beyond the tolerance is confirmed at `level`, and undecided at `doubt_level`, unless that is 0."""
    cases = [case for case in cases if case.before and case.here]
    if not cases and doubt_level:
        return Drift(watch.figure, target, watch, "undecided")
    if not cases:
        return Drift(watch.figure, target, watch, "unchanged")

    before = mean([case.mean_before for case in cases])
    here = mean([case.mean_here for case in cases])
    unchanged = Drift(watch.figure, target, watch, "unchanged", len(cases), before, here)
    worsening = mean([case.worsening for case in cases])
    allowed = watch.tolerance
    if watch.relative:
        allowed *= abs(before)
    if worsening <= allowed or math.isclose(worsening, allowed, abs_tol=1e-12):
        return unchanged

    p_value = _p_value([(case.before, case.here) for case in cases])
    if p_value <= level:
        return replace(unchanged, change="regressed", worse_cases=_worse_cases(cases))
    # A few cases can confirm nothing, however plain their fall, so a plain fall is left in doubt.
    has_doubled = watch.figure in MEASURES and watch.figure != LATENCY and here > 2 * before
    is_plain = has_doubled or all(case.worsening >= 0 for case in cases)
    if doubt_level and (p_value <= doubt_level or is_plain):
        return replace(unchanged, change="undecided", worse_cases=_worse_cases(cases))
    return unchanged


def _worse_cases(cases: Sequence[_CaseValues]) -> tuple[tuple[str, float, float], ...]:
    worse = [case for case in cases if case.worsening > 0]
    worse.sort(key=lambda case: -case.worsening)
    return tuple((case.id, case.mean_before, case.mean_here) for case in worse)


def _p_value(cases: Sequence[tuple[list[float], list[float]]]) -> float:
    """Of a rank test on all the cases, and another on the most widely spread.

    The first alone would miss a few cases that got far worse among many that did not move.
    """
    spreads = [_spread(before + here) for before, here in cases]
    cutoff = _least_wide_spread(spreads)
    if not any(0 < spread < cutoff for spread in spreads):  # the two tests are one
        return ranked_p(cases)
    widest = [case for case, spread in zip(cases, spreads, strict=True) if spread >= cutoff]
    return min(ranked_p(cases) / (1 - _WIDEST_LEVEL), ranked_p(widest) / _WIDEST_LEVEL)


def _spread(values: Sequence[float]) -> float:
    finite = [value for value in values if math.isfinite(value)]
    if not finite:
        return 0
    return max(finite) - min(finite)


def _least_wide_spread(spreads: Sequence[float]) -> float:
    """The smallest of the widest spreads that together hold `_WIDEST_SPREAD` of the sum of all."""
    widest_first = sorted(spreads, reverse=True)
    enough = _WIDEST_SPREAD * sum(widest_first)
    held = 0.0
    for spread in widest_first:
        held += spread
        if held >= enough:
            return spread
    return 0


def _rests_on_lost_trials(cases: Sequence[_CaseValues], level: float, allowed_rate: float) -> bool:
    """Whether the trials that gave no value might have confirmed a worsening. Missing evidence excuses nothing."""
    with_losses = sum(bool(case.lost_before or case.lost_here) for case in cases)
    if with_losses <= allowed_rate * len(cases):
        return False
    at_worst = []
    for case in cases:
        before, here = case.at_worst
        if before and here:
            at_worst.append((before, here))
    return with_losses == len(at_worst) or _p_value(at_worst) <= level
