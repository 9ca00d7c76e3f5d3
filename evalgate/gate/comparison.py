"""Turns the findings into each case's `change`, and into the comparison that outputs show."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from evalgate.base.manifest import BaselineInfo, Plan
from evalgate.base.records import Change
from evalgate.gate.basis import Basis
from evalgate.gate.decision import CaseResult, Comparison, Drift
from evalgate.gate.deltas import deltas_of
from evalgate.gate.drift import Pair, drifts_of
from evalgate.gate.evidence import UNGRADED, CaseKey, Evidence
from evalgate.gate.exact import Table, fisher_p
from evalgate.gate.metrics import case_results
from evalgate.gate.samples import Sample, samples_of
from evalgate.gate.significance import Findings, Samples, budget_of, examine, extra_trials_spent, unsettled_cases
from evalgate.gate.suite_edits import removed_cases

_CLEAR_GAIN = 0.05


def compare(basis: Basis, cases: Sequence[CaseResult]) -> tuple[list[CaseResult], Comparison | None]:
    """The cases with what the baseline says of them. Only in regression mode does it forgive any."""
    plan, evidence = basis.manifest.plan, basis.evidence
    if plan.baseline is None:
        return list(cases), None
    samples = samples_of(basis.manifest, evidence)
    findings = examine(plan, samples)
    comparison = _comparison(plan, plan.baseline, evidence, cases, samples, findings)
    side = basis.manifest.execution.live_side
    lacks = side.lacks if side and not basis.flaw else None
    comparison = replace(comparison, flaw=basis.flaw, lacks=lacks, outside_changes=basis.outside_changes)

    regressed = set(findings.regressed)
    in_a_fall = _part_of_a_fall(samples, findings)
    lacking_trials = unsettled_cases(plan, samples)
    compared = []
    for case in cases:
        sample = samples[case.key]
        change: Change
        if case.key in regressed:
            change = "regressed"
        elif case.key in in_a_fall:
            change = "undecided"
        else:
            was_asked = comparison.called and not (plan.advisory and sample.awaits_baseline)
            change = _unconfirmed_change(sample, was_asked=was_asked)
        case = replace(case, change=change)
        if plan.gate.mode == "regression":
            has_fallen = case.key in regressed or case.key in in_a_fall
            case = _apply_waivers(case, sample, has_fallen=has_fallen, lacks_trials=case.key in lacking_trials)
        compared.append(case)
    return compared, comparison


def _part_of_a_fall(samples: Samples, findings: Findings) -> set[CaseKey]:
    """The cases that fell as a group, or that did worse in a suite that fell."""
    fallen_targets = {suite.target for suite in findings.suites if suite.change == "regressed"}
    keys = set(findings.fell_together)
    for (case, target), sample in samples.items():
        if target in fallen_targets and sample.did_worse:
            keys.add((case, target))
    return keys


def _unconfirmed_change(sample: Sample, *, was_asked: bool) -> Change:
    if sample.absent == "not_base":
        return "undecided" if sample.failed else "unchanged"
    if sample.absent or (sample.new and not (sample.suspected and sample.may_have_regressed)):
        return "new"
    if not sample.compared:
        passed_unopposed = sample.planned.head_trials and not sample.failed and not was_asked
        return "unchanged" if passed_unopposed else "undecided"
    if sample.failed:
        return "undecided" if sample.may_have_regressed or sample.must_pass else "unchanged"
    baseline_passes, baseline_trials, head_passes, head_trials = sample.planned
    gain_p = fisher_p(Table(head_passes, head_trials, baseline_passes, baseline_trials))
    if baseline_passes == 0 or gain_p <= _CLEAR_GAIN:
        return "improved"
    return "unchanged"


def _apply_waivers(case: CaseResult, sample: Sample, *, has_fallen: bool, lacks_trials: bool) -> CaseResult:
    """Whether the baseline forgives its failure, or can say nothing of it."""
    if sample.stands_alone and sample.passes_ahead >= 0 and not case.eval.critical:
        if sample.passes_ahead < sample.head.count(UNGRADED):  # those might have made it a majority
            return replace(case, unsettled=True)
        return replace(case, waived=True)
    if sample.planned.head_trials and sample.must_pass:
        return replace(case, must_pass=sample.must_pass)
    if has_fallen or case.eval.critical or not sample.suspected:
        return case
    if lacks_trials:
        return replace(case, change="undecided", unsettled=True)
    return replace(case, waived=True)


def _comparison(
    plan: Plan,
    baseline: BaselineInfo,
    evidence: Evidence,
    cases: Sequence[CaseResult],
    samples: Samples,
    findings: Findings,
) -> Comparison:
    baseline_evals = plan.evals if plan.has_live_baseline else baseline.evals_by_ids_now()
    before = {case.key: case for case in case_results(baseline_evals, evidence, "baseline") if case.key in samples}

    # Beside an advisory baseline, a live one ran only the failures of the other targets, which are no fair sample.
    compared_whole = {suite.target for suite in findings.suites}
    pairs = []
    for case in cases:
        sample = samples[case.key]
        # Also where a live baseline gave nothing, since a watched figure then lacks its evidence.
        if sample.planned.head_trials and not sample.absent and (case.target in compared_whole or plan.gate.watch):
            pairs.append((before[case.key], case))

    clocks = {target.name: target.latency_source for target in baseline.targets}
    same_clock = {target.name for target in plan.targets if clocks.get(target.name) == target.latency_source}
    return Comparison(
        baseline_cases={key: case for key, case in before.items() if case.planned},
        deltas=deltas_of(pairs, same_clock),
        drifts=_drifts(plan, pairs, same_clock),
        removed=removed_cases(plan),
        name=baseline.origin.branch or "the baseline",
        suites=findings.suites,
        fell_together=findings.fell_together,
        called=not plan.has_live_baseline or bool(evidence.outcomes["baseline"]),
        thin=sum(sample.thin for sample in samples.values()),
        extra_trials=extra_trials_spent(samples),
        budget=budget_of(plan),
    )


def _drifts(plan: Plan, pairs: Sequence[Pair], same_clock: Collection[str]) -> tuple[Drift, ...]:
    drifts: list[Drift] = []
    for target in plan.targets:
        on_target = [(before, here) for before, here in pairs if here.target == target.name]
        drifts += drifts_of(plan, target.name, on_target, same_clock=target.name in same_clock)
    return tuple(drifts)
