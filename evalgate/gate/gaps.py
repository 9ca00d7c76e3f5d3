"""The evidence that a run lacks. Any gap makes it inconclusive, unless it failed."""

import math
from collections.abc import Iterator, Sequence

from evalgate.base.errors import Problem
from evalgate.base.manifest import GateRules, Manifest, Plan
from evalgate.base.text import counted
from evalgate.gate.comparison_rules import drifted, missing_base, naming, on_target
from evalgate.gate.decision import CaseResult, Comparison, TagResult, ThresholdResult, Violation, keys_of
from evalgate.gate.metrics import count, on_targets, rate_groups
from evalgate.gate.rules import unforeseen_failures
from evalgate.gate.tags import unmeasured_floors
from evalgate.gate.thresholds import owed_values, unmeasured_thresholds

_FEW = 0.2  # of the cases


def missing_evidence(
    manifest: Manifest,
    cases: Sequence[CaseResult],
    thresholds: Sequence[ThresholdResult],
    tags: Sequence[TagResult],
    comparison: Comparison | None,
) -> Iterator[Violation]:
    any_graded = any(case.graded for case in cases)
    yield from missing_base(manifest.plan, cases, comparison)
    yield from _unfinished_run(manifest, cases)
    if manifest.plan.unaffected:
        return
    if any_graded or not manifest.execution.stop:  # otherwise the stop says it all
        bounds_means = bool(thresholds or manifest.plan.gate.watch)
        for where, group in rate_groups(manifest.plan, cases).items():
            if gap := _too_few_graded(manifest.plan.gate, group, where, bounds_means=bounds_means):
                yield gap
        yield from _cases_that_no_rate_excuses(manifest.plan, cases, comparison)
    if any_graded:
        yield from unmeasured_thresholds(thresholds)
        yield from _unmeasured_watches(manifest.plan, cases)
    yield from drifted(manifest.plan, comparison, "unsettled")
    if any_graded:
        yield from unmeasured_floors(manifest.plan, tags, cases)


def _could_not_run(cases: Sequence[CaseResult]) -> list[CaseResult]:
    return [case for case in cases if case.disposition == "infrastructure_failure"]


def _unfinished_run(manifest: Manifest, cases: Sequence[CaseResult]) -> Iterator[Violation]:
    shard, execution = manifest.plan.shard, manifest.execution
    not_run = keys_of(_could_not_run(cases))
    if shard:
        yield Violation(f"this is only shard {shard.index}/{shard.count}; the merge gives the verdict", not_run)
    if execution.stop:
        yield Violation(execution.stop.message, not_run, headline=execution.stop.headline)
    elif execution.records_digest is None:
        yield Violation("the run was killed before it ended; finish it with `--resume`", not_run)


def _too_few_graded(
    gate: GateRules, cases: Sequence[CaseResult], where: str, *, bounds_means: bool
) -> Violation | None:
    """Where a mean is bounded, what a graded case left ungraded is missed too: it may have been its worst score."""
    counts = count(cases)
    graded = f"{counts.graded:,} of {counts.planned:,} graded"
    lost = _could_not_run(cases)
    if lost and len(lost) / counts.planned > gate.max_infrastructure_rate:
        problem = Problem(
            f"{counted(len(lost), 'case')} could not run{where} ({graded})", _allowance(gate, lost, cases)
        )
        return Violation(str(problem), keys_of(lost), headline=problem.headline)
    if bounds_means:
        partly = sum(case.graded and case.incomplete for case in cases)
        if partly and (len(lost) + partly) / counts.planned > gate.max_infrastructure_rate:
            reason = f"{counted(partly, 'case')} ran only in part{where}, so the means miss some of their figures"
            return Violation(reason, keys_of(lost))
    if counts.skipped and counts.skipped / counts.planned > gate.max_skip_rate:
        reason = f"{counted(counts.skipped, 'case')} skipped{where}, above the limit of {gate.max_skip_rate:.0%}"
        return Violation(f"{reason} ({graded})", keys_of(case for case in cases if case.disposition == "skipped"))
    if not counts.graded:
        return Violation(f"nothing was graded{where} ({graded})", keys_of(cases))
    if counts.graded < counts.planned and not counts.passed and not unforeseen_failures(cases):
        return Violation(f"nothing but known failures was graded{where} ({graded})", keys_of(lost))
    return None


def _allowance(gate: GateRules, lost: Sequence[CaseResult], cases: Sequence[CaseResult]) -> str | None:
    """Advice for the few cases of a large suite that may never run, and would keep every run from a verdict."""
    if gate.max_infrastructure_rate or len(lost) > _FEW * len(cases):
        return None
    rate = math.ceil(100 * len(lost) / len(cases)) / 100
    return f"If that is to be expected, allow it with `gate: {{max_infrastructure_rate: {rate:g}}}`"


def _cases_that_no_rate_excuses(
    plan: Plan, cases: Sequence[CaseResult], comparison: Comparison | None
) -> Iterator[Violation]:
    critical = [case for case in cases if case.eval.critical and not case.graded]
    if critical:
        yield naming(plan, f"{counted(len(critical), 'critical case')} went ungraded", critical)
    unloadable = [case for case in cases if case.eval.unloadable and not case.graded]
    if unloadable:
        evals = len({case.id for case in unloadable})
        yield Violation(f"{counted(evals, 'eval')} could not be loaded", keys_of(unloadable))
    if comparison:
        broken = [case for case in cases if case.key in comparison.cannot_run]
        if not plan.gate.max_infrastructure_rate:  # the rate's own reason names those that have no grade
            broken = [case for case in broken if case.graded]
        if broken:
            reason = f"{counted(len(broken), 'case')} could not run in five attempts, and ran on {comparison.name}"
            yield naming(plan, reason, broken)
    unsettled = [case for case in cases if case.unsettled]
    if unsettled:
        failed = [case for case in unsettled if case.failed]
        reason = "too few trials were graded to tell a regression from chance; `--resume` runs them again"
        if failed:
            reason = f"{counted(len(failed), 'case')} failed{on_targets(plan, failed)}, and {reason}"
        yield Violation(reason, keys_of(failed))


def _unmeasured_watches(plan: Plan, cases: Sequence[CaseResult]) -> Iterator[Violation]:
    for watch in plan.gate.watch:
        for target, value in owed_values(watch.figure, plan, cases).items():
            if value is None:
                name = f"`{watch.figure}`{on_target(plan, target)}"
                advice = "have it reported, or take it out of `watch`"
                yield Violation(f"{name} is watched, but was not measured in every trial; {advice}")
