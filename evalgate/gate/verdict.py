"""Decides the verdict from the manifest and the evidence."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from evalgate.gate.decision import CaseResult, Counts, Decision, EvalResult, ThresholdResult
from evalgate.gate.evidence import Evidence
from evalgate.gate.metrics import RUN_METRICS, case_results, count, measure
from evalgate.model import GateRules, Manifest, Threshold, Verdict
from evalgate.values import counted


def decide(manifest: Manifest, evidence: Evidence) -> Decision:
    cases = tuple(case_results(manifest.evals, evidence))
    counts = count(cases)
    thresholds = tuple(_thresholds(manifest.gate, cases))
    failures = [*_failed_cases(manifest.gate, cases, counts), *_missed_thresholds(thresholds)]
    doubts = list(_doubts(manifest, cases, counts, thresholds))

    verdict: Verdict
    if manifest.stop and manifest.stop.verdict == "invalid":
        verdict, reasons = "invalid", manifest.stop.message.splitlines()
    elif failures:
        verdict, reasons = "failed", failures + doubts
    elif doubts:
        verdict, reasons = "inconclusive", doubts
    else:
        verdict, reasons = "passed", [_why_passed(manifest.gate, counts)]
    return Decision(verdict, tuple(reasons), counts, cases, tuple(_by_eval(cases)), measure(cases), thresholds)


def _by_eval(cases: Sequence[CaseResult]) -> Iterator[EvalResult]:
    groups = defaultdict(list)
    for case in cases:
        groups[case.eval.id, case.target].append(case)
    for (_, target), group in groups.items():
        yield EvalResult(group[0].eval, target, count(group), measure(group))


def _thresholds(rules: GateRules, cases: Sequence[CaseResult]) -> Iterator[ThresholdResult]:
    """Each target must meet each threshold by itself: a good one does not carry a bad one."""
    if not rules.thresholds:
        return
    targets = dict.fromkeys(case.target for case in cases)
    measured = {target: measure(case for case in cases if case.target == target) for target in targets}
    for threshold in rules.thresholds:
        name = threshold.metric
        if name in RUN_METRICS:
            values = {target: getattr(metrics, name) for target, metrics in measured.items()}
        else:
            scored = {target: each.scores[name] for target, each in measured.items() if name in each.scores}
            values = scored or dict.fromkeys(list(targets)[:1])
        for target, value in values.items():
            yield ThresholdResult(threshold, target, value, None if value is None else _holds(threshold, value))


def _holds(threshold: Threshold, value: float) -> bool:
    # A mean of 0.1s must meet ">=0.1", whatever floating point makes of the sum.
    if math.isclose(value, threshold.bound, rel_tol=1e-9):
        return "=" in threshold.comparator
    return threshold.comparator[0] == (">" if value > threshold.bound else "<")


def _failed_cases(rules: GateRules, cases: Sequence[CaseResult], counts: Counts) -> Iterator[str]:
    critical = [case.id for case in cases if case.eval.critical and case.disposition == "behavior_failure"]
    share = f"{counts.behavior_failure:,} of {counted(counts.planned, 'case')}"
    if rules.min_pass_rate is None:
        if counts.behavior_failure:
            yield f"{share} failed {'an' if rules.strict else 'a gate'} assertion"
    elif counts.pass_rate is not None and counts.pass_rate < rules.min_pass_rate:
        rate = math.floor(counts.pass_rate * 1000) / 1000  # never rounded up to the minimum
        yield f"the pass rate of {rate:.1%} is below the minimum of {rules.min_pass_rate * 100:g}% ({share} failed)"
    if critical:
        yield f"{counted(len(critical), 'critical case')} failed"


def _describe(result: ThresholdResult, results: Sequence[ThresholdResult]) -> str:
    several = any(other.target != result.target for other in results)
    return f"`{result.threshold.metric}`" + (f" on `{result.target}`" if several else "")


def _missed_thresholds(results: Sequence[ThresholdResult]) -> Iterator[str]:
    for result in results:
        if result.holds is False:
            wanted = f"{result.threshold.comparator} {result.threshold.bound:g}"
            yield f"{_describe(result, results)} is {result.value:.6g}, but must be {wanted}"


def _doubts(
    manifest: Manifest, cases: Sequence[CaseResult], counts: Counts, thresholds: Sequence[ThresholdResult]
) -> Iterator[str]:
    rules = manifest.gate
    if manifest.stop:
        yield manifest.stop.message
        if not counts.graded:
            return
    elif manifest.records_digest is None:
        yield "the run was killed before it ended; finish it with `--resume`"
    graded = f"{counts.graded:,} of {counts.planned:,} graded"
    if counts.infrastructure_failure and counts.infrastructure_failure / counts.planned > rules.max_infrastructure_rate:
        yield f"{counted(counts.infrastructure_failure, 'case')} could not run ({graded})"
    elif counts.skipped and counts.skipped / counts.planned > rules.max_skip_rate:
        yield f"{counted(counts.skipped, 'case')} skipped, above the limit of {rules.max_skip_rate:.0%} ({graded})"
    elif not counts.graded:
        yield f"nothing was graded ({graded})"
    ungraded = [case for case in cases if case.disposition in ("infrastructure_failure", "skipped")]
    if critical := sum(case.eval.critical for case in ungraded):
        yield f"{counted(critical, 'critical case')} went ungraded"
    if unloadable := len({case.id for case in ungraded if case.eval.unloadable}):
        yield f"{counted(unloadable, 'eval')} could not be loaded"
    for result in thresholds:
        if result.holds is None and counts.graded:
            yield f"{_describe(result, thresholds)} has a threshold, but was not measured"


def _why_passed(rules: GateRules, counts: Counts) -> str:
    passed = f"{counts.passed:,} of {counted(counts.planned, 'case')} passed"
    if counts.behavior_failure and rules.min_pass_rate is not None:
        return f"{passed}, which meets the minimum pass rate of {rules.min_pass_rate * 100:g}%"
    return passed if counts.passed == counts.planned else f"{passed}, and the rest are within the gate's limits"
