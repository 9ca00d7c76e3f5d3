"""Bounds on means. Each target must meet each by itself: a good one does not carry a bad one."""

from collections.abc import Iterator, Sequence

from evalgate.base.records import Manifest
from evalgate.gate.decision import CaseResult, ThresholdResult
from evalgate.gate.metrics import RUN_METRICS, measure


def measured_thresholds(manifest: Manifest, cases: Sequence[CaseResult]) -> Iterator[ThresholdResult]:
    for threshold in manifest.gate.thresholds:
        for target, value in owed_values(threshold.metric, manifest, cases).items():
            yield ThresholdResult(threshold, target, value, None if value is None else threshold.is_met_by(value))


def owed_values(name: str, manifest: Manifest, cases: Sequence[CaseResult]) -> dict[str, float | None]:
    """A figure on each target that has it, or should have. Null is unmeasured."""
    targets = dict.fromkeys(case.target for case in cases)
    measured = {target: measure(case for case in cases if case.target == target) for target in targets}
    if name in RUN_METRICS:
        return {target: getattr(metrics, name) for target, metrics in measured.items()}
    owing = _targets_that_owe(name, manifest, cases)
    scored = {target: metrics.scores.get(name) for target, metrics in measured.items()}
    values = {target: value for target, value in scored.items() if value is not None or target in owing}
    return values or dict.fromkeys(list(targets)[:1])


def _targets_that_owe(score: str, manifest: Manifest, cases: Sequence[CaseResult]) -> set[str]:
    """Those with an eval that has a check of this name or, if it is in Python, gave this score anywhere."""
    if manifest.rules_version < 2:
        return set()
    gave = {case.eval.id for case in cases for entry in case.planned if score in dict(entry.scores)}
    scoring = (planned for planned in manifest.evals if score in planned.scores or planned.id in gave)
    return {target for planned in scoring for target in planned.targets}


def shortfall(case: CaseResult, result: ThresholdResult) -> float | None:
    """The case's own mean of that score, if it would not meet the threshold either."""
    own = measure([case]).scores.get(result.threshold.metric) if case.target == result.target else None
    return None if own is None or result.threshold.is_met_by(own) else own


def missed_thresholds(results: Sequence[ThresholdResult]) -> Iterator[str]:
    for result in results:
        if result.holds is False:
            wanted = f"{result.threshold.comparator} {result.threshold.bound:g}"
            yield f"{_describe(result, results)} is {result.value:.6g}, but must be {wanted}"


def unmeasured_thresholds(results: Sequence[ThresholdResult]) -> Iterator[str]:
    for result in results:
        if result.holds is None:
            yield f"{_describe(result, results)} has a threshold, but was not measured"


def _describe(result: ThresholdResult, results: Sequence[ThresholdResult]) -> str:
    several = any(other.target != result.target for other in results)
    return f"`{result.threshold.metric}`" + (f" on `{result.target}`" if several else "")
