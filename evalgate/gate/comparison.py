"""Turns the findings into each case's `change`, and into the comparison that outputs show."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from evalgate.base.manifest import BaselineInfo, Manifest, Plan, PlannedEval
from evalgate.base.records import Change
from evalgate.gate.bans import newly_broken_bans
from evalgate.gate.basis import Basis
from evalgate.gate.decision import CaseResult, Comparison, Drift
from evalgate.gate.deltas import deltas_of
from evalgate.gate.drift import Pair, drifts_of, trials_of_second_look
from evalgate.gate.evidence import UNGRADED, AttemptSummary, CaseKey, Evidence
from evalgate.gate.metrics import case_results
from evalgate.gate.outages import cannot_run_only_here
from evalgate.gate.samples import Sample, Samples, samples_of
from evalgate.gate.significance import (
    Findings,
    budget_of,
    examine,
    extra_trials_run,
    has_improved,
    suite_change,
    unsettled_cases,
)
from evalgate.gate.suite_change import suites_by_target
from evalgate.gate.suite_edits import removed_cases


def compare(basis: Basis, cases: Sequence[CaseResult]) -> tuple[list[CaseResult], Comparison | None]:
    """The cases with what the baseline says of them. Only in regression mode does it forgive any."""
    plan, evidence = basis.manifest.plan, basis.evidence
    if plan.baseline is None:
        return list(cases), None
    samples = samples_of(basis.manifest, evidence)
    findings = examine(plan, samples)
    comparison = _comparison(basis.manifest, plan.baseline, evidence, cases, samples, findings)
    side = basis.manifest.execution.live_side
    lacks = side.lacks if side and not basis.flaw else None
    comparison = replace(comparison, flaw=basis.flaw, lacks=lacks, outside_changes=basis.outside_changes)

    regressed = set(findings.regressed)
    in_a_fall = _part_of_a_fall(samples, findings)
    lacking_trials = unsettled_cases(plan, samples)
    broken_bans = newly_broken_bans(plan, evidence, samples)
    if plan.has_live_baseline and basis.manifest.execution.stop:  # the baseline may have been about to break them
        broken_bans = {key: attempt for key, attempt in broken_bans.items() if samples[key].absent}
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
            change = _unconfirmed_change(plan, sample, was_asked=was_asked)
        case = replace(case, change=change)
        if case.key in regressed or case.key in findings.fell_together:
            case = replace(case, fallen_check=sample.fallen_check)
        if plan.gate.mode != "regression":
            compared.append(case)
        elif case.key in broken_bans and sample.must_pass in (None, "new", "thin") and not sample.awaits_baseline:
            compared.append(_as_breaking_a_ban(case, sample, broken_bans[case.key]))
        else:
            has_fallen = case.key in regressed or case.key in in_a_fall
            if has_fallen or _allows_no_failure(case, sample):
                case = _failed_by_any_trial(case, evidence)
            compared.append(
                _apply_waivers(case, sample, has_fallen=has_fallen, lacks_trials=case.key in lacking_trials)
            )
    return compared, comparison


def _part_of_a_fall(samples: Samples, findings: Findings) -> set[CaseKey]:
    """The cases that fell as a group, or that did worse in a suite that fell."""
    keys = set(findings.fell_together)
    for (case, target), sample in samples.items():
        if target in findings.fallen_targets and sample.suspected and sample.did_worse:
            keys.add((case, target))
    return keys


def _unconfirmed_change(plan: Plan, sample: Sample, *, was_asked: bool) -> Change:
    if sample.absent == "not_base":
        return "undecided" if sample.failed else "unchanged"
    if sample.absent or (sample.new and not sample.may_have_regressed):
        return "new"
    if has_improved(plan, sample):
        return "improved"
    if sample.known_failure:
        return "unchanged"
    if not sample.compared:
        passed_unopposed = sample.planned.head_trials and not sample.ever_failed and not was_asked
        return "unchanged" if passed_unopposed else "undecided"
    if sample.may_have_regressed or (sample.failed and sample.must_pass):
        return "undecided"
    return "unchanged"


def _as_breaking_a_ban(case: CaseResult, sample: Sample, attempt: AttemptSummary) -> CaseResult:
    change: Change = "new" if sample.absent or sample.new else "regressed"
    return replace(case, disposition="behavior_failure", shown=attempt, change=change, broke_ban=True)


def _allows_no_failure(case: CaseResult, sample: Sample) -> bool:
    """Whether nothing could forgive the failure of an extra trial, as nothing could that of a planned one."""
    if not sample.ever_failed or case.eval.min_passes:
        return False
    if sample.must_pass == "thin" and sample.passes_ahead <= -2:  # its planned trials were lucky
        return True
    return case.eval.critical or sample.must_pass in ("ungraded", "not_base")


def _failed_by_any_trial(case: CaseResult, evidence: Evidence) -> CaseResult:
    """The planned trials may have passed, or missed the check that fell. The trial that failed most stands for it."""
    failures = [attempt for attempt in evidence.trials(case.key).values() if attempt.disposition == "behavior_failure"]
    worst = max(failures, key=lambda attempt: attempt.failure.failed_count if attempt.failure else 0)
    return replace(case, disposition="behavior_failure", shown=worst)


def _apply_waivers(case: CaseResult, sample: Sample, *, has_fallen: bool, lacks_trials: bool) -> CaseResult:
    """Whether the baseline forgives its failure, or can say nothing of it."""
    if sample.known_failure:
        return case
    if sample.stands_alone and sample.passes_ahead >= 0 and not case.eval.critical:
        if sample.passes_ahead < sample.head.count(UNGRADED):  # those might have made it a majority
            return replace(case, unsettled=True)
        return replace(case, waived=True)
    if sample.must_pass and (sample.planned.head_trials or case.failed):
        case = replace(case, must_pass=sample.must_pass)
        if case.failed:
            return case
    if has_fallen or (case.failed and case.eval.critical):
        return case
    if lacks_trials:
        return replace(case, change="undecided", unsettled=True)
    return replace(case, waived=sample.suspected)


def _comparison(
    manifest: Manifest,
    baseline: BaselineInfo,
    evidence: Evidence,
    cases: Sequence[CaseResult],
    samples: Samples,
    findings: Findings,
) -> Comparison:
    plan = manifest.plan
    baseline_evals = plan.evals if plan.has_live_baseline else baseline.evals_by_ids_now()
    before = {case.key: case for case in case_results(baseline_evals, evidence, "baseline") if case.key in samples}

    suites = suites_by_target(samples)
    # Beside an advisory baseline, a live one ran only the failures of the other targets, which are no fair sample.
    compared_whole = {target: suite for target, suite in suites.items() if suite.is_compared}
    pairs = []
    for case in cases:
        sample = samples[case.key]
        # Also where a live baseline gave nothing, since a watched figure then lacks its evidence.
        has_trials = sample.planned.head_trials and not (sample.absent or sample.known_failure)
        if has_trials and (case.target in compared_whole or plan.gate.watch):
            pairs.append((before[case.key], case))

    clocks = {target.name: target.latency_source for target in baseline.targets}
    same_clock = {target.name for target in plan.targets if clocks.get(target.name) == target.latency_source}
    return Comparison(
        baseline_cases={key: case for key, case in before.items() if case.planned},
        deltas=deltas_of(pairs, same_clock),
        drifts=_drifts(manifest, evidence, pairs, same_clock),
        removed=removed_cases(plan),
        name=baseline.origin.branch or "the baseline",
        suites=tuple(suite_change(plan, target, suite, findings) for target, suite in compared_whole.items()),
        rules_out=max((suite.largest_fall() for suite in suites.values()), default=None),
        fell_together=findings.fell_together,
        cannot_run=frozenset(cannot_run_only_here(plan, evidence, samples)),
        called=not plan.has_live_baseline or bool(evidence.outcomes["baseline"]),
        thin=sum(sample.thin for sample in samples.values()),
        extra_trials=extra_trials_run(evidence, samples),
        budget=budget_of(plan),
    )


def _drifts(
    manifest: Manifest, evidence: Evidence, pairs: Sequence[Pair], same_clock: Collection[str]
) -> tuple[Drift, ...]:
    plan = manifest.plan
    drifts: list[Drift] = []
    for target in plan.targets:
        looks = [[(before, here) for before, here in pairs if here.target == target.name]]
        if plan.gate.watch and (second := _second_look(manifest, evidence, looks[0])):
            looks.append(second)
        drifts += drifts_of(plan, target.name, looks, same_clock=target.name in same_clock)
    return tuple(drifts)


def _second_look(manifest: Manifest, evidence: Evidence, pairs: Sequence[Pair]) -> list[Pair]:
    """The pairs with their extra trials counted as planned ones; empty unless every case has them.

    In a merge, only the shards that were in doubt have them, and the other cases count as they were planned.
    """
    plan = manifest.plan
    trials = trials_of_second_look(plan)
    if all(here.eval.repeats >= trials for _, here in pairs):
        return []
    second = []
    for planned_before, planned_here in pairs:
        here = _with_trials(planned_here, evidence.trials(planned_here.key).values(), trials)
        before = planned_before
        if plan.has_live_baseline:
            before = _with_trials(before, evidence.trials(here.key, "baseline").values(), trials)
        if len(here.planned) >= trials and (len(before.planned) >= trials or not plan.has_live_baseline):
            second.append((before, here))
        elif manifest.execution.merged_shards:
            second.append((planned_before, planned_here))
        else:
            return []
    return second


def _with_trials(case: CaseResult, attempts: Collection[AttemptSummary], trials: int) -> CaseResult:
    planned: PlannedEval = case.eval.model_copy(update={"repeats": max(trials, case.eval.repeats)})
    return replace(
        case, eval=planned, planned=tuple(attempt for attempt in attempts if attempt.trial <= planned.repeats)
    )
