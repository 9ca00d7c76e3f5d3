"""Decides the verdict from the manifest and the evidence."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from evalgate.base.records import GateRules, Manifest, Verdict
from evalgate.base.text import counted
from evalgate.gate import changes
from evalgate.gate.comparison import compare
from evalgate.gate.decision import CaseResult, Comparison, Counts, Decision, EvalResult, ThresholdResult
from evalgate.gate.evidence import Evidence
from evalgate.gate.metrics import RUN_METRICS, case_results, count, measure, reliability


def decide(manifest: Manifest, evidence: Evidence) -> Decision:
    rules = manifest.gate
    cases, comparison = compare(manifest, evidence, list(case_results(manifest.evals, evidence)))
    counts = count(cases)
    # A recording's repeats would multiply its totals and lower its pass rate, against bounds meant for one trial.
    bounded = _first_trials(manifest, evidence) if manifest.records_baseline else cases
    thresholds = tuple(_thresholds(rules, bounded))
    below_floor = list(_below_floor(rules, count(bounded)))
    cases = _with_excuses(manifest, cases, below_floor=bool(below_floor))
    failures = [
        *_failed_cases(manifest, cases, counts, comparison),
        *below_floor,
        *_failed_critical(cases),
        *_missed_thresholds(thresholds),
    ]
    gaps = list(_doubts(manifest, cases, counts, thresholds))
    doubts = gaps + list(_blocking_doubt(manifest, cases, comparison))

    verdict: Verdict
    if manifest.stop and manifest.stop.verdict == "invalid":
        verdict, reasons = "invalid", manifest.stop.message.splitlines()
    elif failures:
        verdict, reasons = "failed", failures + doubts
    elif doubts:
        verdict, reasons = "inconclusive", doubts
    else:
        verdict, reasons = "passed", [_why_passed(manifest, cases, counts, comparison)]
    return Decision(
        verdict=verdict,
        reasons=tuple(reasons),
        counts=counts,
        cases=tuple(cases),
        evals=tuple(_by_eval(cases)),
        metrics=measure(cases),
        thresholds=thresholds,
        comparison=comparison,
        reliability=reliability(cases),
        complete=not gaps,
    )


def _first_trials(manifest: Manifest, evidence: Evidence) -> list[CaseResult]:
    return list(case_results((planned.model_copy(update={"repeats": 1}) for planned in manifest.evals), evidence))


def _with_excuses(manifest: Manifest, cases: list[CaseResult], *, below_floor: bool) -> list[CaseResult]:
    """What regression mode makes of failures, apart from the comparison."""
    if manifest.gate.mode != "regression":
        return cases
    if manifest.baseline is None and not manifest.records_baseline:
        return [replace(case, must_pass="no_baseline") for case in cases]
    if below_floor:  # then every failure is a cause
        return [replace(case, excused=False) for case in cases]
    if manifest.records_baseline:
        failed = "behavior_failure"
        return [replace(case, excused=case.disposition == failed and not case.eval.critical) for case in cases]
    return cases


def _by_eval(cases: Sequence[CaseResult]) -> Iterator[EvalResult]:
    groups = defaultdict(list)
    for case in cases:
        groups[case.eval.id, case.target].append(case)
    for (_, target), group in groups.items():
        yield EvalResult(group[0].eval, target, count(group), measure(group), sum(case.excused for case in group))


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
            yield ThresholdResult(threshold, target, value, None if value is None else threshold.is_met_by(value))


def _failed_cases(
    manifest: Manifest, cases: Sequence[CaseResult], counts: Counts, comparison: Comparison | None
) -> Iterator[str]:
    rules = manifest.gate
    if rules.mode == "regression":
        yield from changes.regressions(manifest, cases, comparison) if comparison else ()
        yield from changes.unexcused(cases)
    elif rules.min_pass_rate is None and counts.behavior_failure:
        yield f"{_share_failed(counts)} {'an' if rules.strict else 'a gate'} assertion"


def _share_failed(counts: Counts) -> str:
    return f"{counts.behavior_failure:,} of {counted(counts.planned, 'case')} failed"


def _below_floor(rules: GateRules, counts: Counts) -> Iterator[str]:
    if rules.min_pass_rate is not None and counts.pass_rate is not None and counts.pass_rate < rules.min_pass_rate:
        rate = math.floor(counts.pass_rate * 1000) / 1000  # never rounded up to the minimum
        floor = f"{rules.min_pass_rate * 100:g}%"
        yield f"the pass rate of {rate:.1%} is below the minimum of {floor} ({_share_failed(counts)})"


def _failed_critical(cases: Sequence[CaseResult]) -> Iterator[str]:
    if critical := sum(case.eval.critical and case.disposition == "behavior_failure" for case in cases):
        yield f"{counted(critical, 'critical case')} failed"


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
    if manifest.shard:
        yield f"this is only shard {manifest.shard.index}/{manifest.shard.count}; the merge gives the verdict"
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


def _blocking_doubt(manifest: Manifest, cases: Sequence[CaseResult], comparison: Comparison | None) -> Iterator[str]:
    if comparison and manifest.gate.mode == "regression" and manifest.gate.on_doubt == "inconclusive":
        for doubt in changes.undecided(manifest, cases, comparison):
            yield f"{doubt}, and `on_doubt` is `inconclusive`"


def _why_passed(manifest: Manifest, cases: Sequence[CaseResult], counts: Counts, comparison: Comparison | None) -> str:
    rules = manifest.gate
    passed = f"{counts.passed:,} of {counted(counts.planned, 'case')} passed"
    if manifest.records_baseline:
        known = f", with {counted(counts.behavior_failure, 'known failure')}" if counts.behavior_failure else ""
        return f"recorded a baseline of {counted(counts.planned, 'case')}{known}"
    if comparison and rules.mode == "regression" and counts.behavior_failure:
        return changes.why_passed(manifest, cases, counts, comparison)
    if counts.behavior_failure and rules.min_pass_rate is not None:
        return f"{passed}, which meets the minimum pass rate of {rules.min_pass_rate * 100:g}%"
    return passed if counts.passed == counts.planned else f"{passed}, and the rest are within the gate's limits"
