"""Bounds on means. Each target must meet each by itself: a good one does not carry a bad one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from evalgate.base.manifest import Plan
from evalgate.gate.decision import CaseResult, ThresholdResult, Violation, keys_of
from evalgate.gate.metrics import RUN_METRICS, measure


def measured_thresholds(plan: Plan, cases: Sequence[CaseResult]) -> Iterator[ThresholdResult]:
    for threshold in plan.gate.thresholds:
        for target, value in owed_values(threshold.metric, plan, cases).items():
            holds = None if value is None else threshold.is_met_by(value)
            yield ThresholdResult(threshold, target, value, holds)


def owed_values(name: str, plan: Plan, cases: Sequence[CaseResult]) -> dict[str, float | None]:
    """A figure on each target that has it, or should have. None is unmeasured."""
    by_target = defaultdict(list)
    for case in cases:
        by_target[case.target].append(case)
    if name in RUN_METRICS:
        return {target: getattr(measure(group), name) for target, group in by_target.items()}

    owing = _targets_that_owe(name, plan, cases)
    values: dict[str, float | None] = {}
    for target, group in by_target.items():
        score = measure(group).scores.get(name)
        if score is not None or target in owing:
            values[target] = score
    if by_target and not values:  # a score that nothing gave is still owed somewhere
        values[cases[0].target] = None
    return values


def _targets_that_owe(score: str, plan: Plan, cases: Sequence[CaseResult]) -> set[str]:
    """Those with an eval that has a check of this name or, if it is in Python, gave this score anywhere."""
    evals_that_gave_it = set()
    for case in cases:
        if any(score in dict(attempt.scores) for attempt in case.planned):
            evals_that_gave_it.add(case.eval.id)
    targets: set[str] = set()
    for planned in plan.evals:
        if score in planned.scores or planned.id in evals_that_gave_it:
            targets.update(planned.targets)
    return targets


def shortfall(case: CaseResult, result: ThresholdResult) -> float | None:
    """The case's own mean of that score, if it would not meet the threshold either."""
    if case.target != result.target:
        return None
    score = measure([case]).scores.get(result.threshold.metric)
    if score is None or result.threshold.is_met_by(score):
        return None
    return score


def missed_thresholds(results: Sequence[ThresholdResult], cases: Sequence[CaseResult]) -> Iterator[Violation]:
    for result in results:
        if result.holds is False:
            wanted = f"{result.threshold.comparator} {result.threshold.bound:g}"
            short = [case for case in cases if shortfall(case, result) is not None]
            yield Violation(f"{_name(result, results)} is {result.value:.6g}, but must be {wanted}", keys_of(short))


def unmeasured_thresholds(results: Sequence[ThresholdResult]) -> Iterator[Violation]:
    for result in results:
        if result.holds is None:
            yield Violation(f"{_name(result, results)} has a threshold, but was not measured")


def _name(result: ThresholdResult, results: Sequence[ThresholdResult]) -> str:
    if any(other.target != result.target for other in results):
        return f"`{result.threshold.metric}` on `{result.target}`"
    return f"`{result.threshold.metric}`"
