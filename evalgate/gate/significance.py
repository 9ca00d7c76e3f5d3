"""Says what is confirmed. docs/reference/statistics.md shows why these tests together keep to `false_alarm`."""

import math
from collections import Counter
from typing import Literal

from evalgate.base.frozen import frozen
from evalgate.base.manifest import Plan
from evalgate.gate.decision import SuiteChange
from evalgate.gate.evalues import evidence_that_some_broke
from evalgate.gate.evidence import UNGRADED, CaseKey, Evidence
from evalgate.gate.exact import Table, stratified_p
from evalgate.gate.samples import Sample, Samples
from evalgate.gate.suite_change import SuiteSample, suites_by_target

WATCH_SHARE = 0.3  # of `false_alarm`, if anything is watched
RECORD_SHARE = 0.1  # of what is left, if a live baseline is held against its record


@frozen
class Findings:
    regressed: tuple[CaseKey, ...]  # each confirmed by itself
    fell_together: tuple[CaseKey, ...]  # confirmed as a group, where none is by itself
    fallen_targets: tuple[str, ...]  # whose suite fell, apart from those cases


def examine(plan: Plan, samples: Samples) -> Findings:
    """Two tests: that some cases broke, and that a target's whole suite fell."""
    regressed = confirmed_alone(plan, samples)
    together: tuple[CaseKey, ...] = ()
    if not regressed:
        together = _confirmed_together(plan, samples)

    # Without the confirmed cases, so that one broken case is not called a suite.
    confirmed = {*regressed, *together}
    others = suites_by_target({key: sample for key, sample in samples.items() if key not in confirmed})
    return Findings(regressed, together, tuple(target for target, suite in others.items() if has_fallen(plan, suite)))


def level_of_passes(plan: Plan) -> float:
    """The part of `false_alarm` that the tests of passes and failures have."""
    if plan.gate.watch:
        return plan.gate.false_alarm * (1 - WATCH_SHARE)
    return plan.gate.false_alarm


def holds_against_record(plan: Plan) -> bool:
    """Whether a live baseline is tested against the stored record of its own commit."""
    return plan.gate.mode == "regression" and plan.advisory is not None and plan.advisory.same_commit


def _enough(plan: Plan) -> float:
    """The evidence that confirms. Each of the two tests has half of what is left of `false_alarm`."""
    level = level_of_passes(plan)
    if holds_against_record(plan):
        level *= 1 - RECORD_SHARE
    return math.log(2 / level)


def _candidate_count(plan: Plan, samples: Samples) -> int:
    """How many cases share the test that some broke. A shard supposes that all the other shards' cases do.

    Against a stored baseline only the suspected regressions do, whose evidence leaves out the trials that made them so.
    """
    if plan.has_live_baseline:
        return plan.case_count
    return plan.case_count - sum(not sample.suspected for sample in samples.values())


def _evidence_by_case(samples: Samples) -> dict[CaseKey, float]:
    return {key: sample.evidence_that_it_broke for key, sample in samples.items() if sample.suspected}


def _is_enough_alone(plan: Plan, evidence: float, candidates: int) -> bool:
    return evidence > 0 and evidence_that_some_broke([evidence], candidates) >= _enough(plan)


def confirmed_alone(plan: Plan, samples: Samples) -> tuple[CaseKey, ...]:
    candidates = _candidate_count(plan, samples)
    by_case = _evidence_by_case(samples)
    return tuple(key for key, evidence in by_case.items() if _is_enough_alone(plan, evidence, candidates))


def _confirmed_together(plan: Plan, samples: Samples) -> tuple[CaseKey, ...]:
    """If some broke: those that are likelier to have than not, and at least the likeliest two."""
    candidates = _candidate_count(plan, samples)
    by_case = _evidence_by_case(samples)
    if not by_case or evidence_that_some_broke(by_case.values(), candidates) < _enough(plan):
        return ()
    likely = sum(evidence > math.log(candidates) for evidence in by_case.values())
    return tuple(sorted(by_case, key=lambda key: -by_case[key])[: max(2, likely)])


def has_improved(plan: Plan, sample: Sample) -> bool:
    return _is_enough_alone(plan, sample.evidence_that_it_improved, plan.case_count)


def has_fallen(plan: Plan, suite: SuiteSample) -> bool:
    return suite.is_compared and suite.evidence >= _enough(plan) + math.log(len(plan.targets))


def suite_change(plan: Plan, target: str, suite: SuiteSample, findings: Findings) -> SuiteChange:
    planned: Counter[Table] = Counter()
    lost = gained = lost_in_all = gained_in_all = 0
    for sample, cases in suite.cases.items():
        planned[sample.planned] += cases
        losses, gains = sample.flips(1)
        lost += losses * cases
        gained += gains * cases
        if sample.live:
            losses, gains = sample.flips()
            lost_in_all += losses * cases
            gained_in_all += gains * cases

    change: Literal["regressed", "undecided", "unchanged"] = "unchanged"
    has_confirmed_cases = any(of == target for _, of in (*findings.regressed, *findings.fell_together))
    if target in findings.fallen_targets:
        change = "regressed"
    elif suite.evidence >= _enough(plan) / 2 and not has_confirmed_cases:
        change = "undecided"
    before, now = suite.trials_passed
    return SuiteChange(
        target=target,
        change=change,
        lost=lost,
        gained=gained,
        p_value=stratified_p(planned),
        lost_in_all=lost_in_all,
        gained_in_all=gained_in_all,
        trials_passed=(before, now),
        shown_by_pairs=change != "unchanged" and plan.has_live_baseline and now >= before,
    )


def unsettled_cases(plan: Plan, samples: Samples) -> set[CaseKey]:
    """The cases whose fall might be confirmed, but for trials that went ungraded. Missing evidence excuses nothing."""
    with_gaps = {key: sample for key, sample in samples.items() if sample.at_worst is not sample}
    if not with_gaps:
        return set()
    at_worst = examine(plan, {key: sample.at_worst for key, sample in samples.items()})
    unsettled = {key for key in (*at_worst.regressed, *at_worst.fell_together) if samples[key].ever_failed}

    # An outage among the extra trials also uses up the budget of other suspected regressions.
    budget_was_wasted = any(sample.extra_count for sample in with_gaps.values())
    affected = samples if budget_was_wasted else with_gaps
    for key, sample in affected.items():
        if sample.suspected and sample.in_doubt:
            unsettled.add(key)

    at_worst_targets = {target for _, target in (*at_worst.regressed, *at_worst.fell_together)}
    for fallen in at_worst_targets.union(at_worst.fallen_targets):
        on_target = {(case, target): sample for (case, target), sample in samples.items() if target == fallen}
        outcomes = "".join(sample.baseline + sample.head[sample.repeats :] for sample in on_target.values())
        if outcomes.count(UNGRADED) <= plan.gate.max_infrastructure_rate * len(outcomes):
            continue
        if fallen in at_worst.fallen_targets:
            unsettled.update(key for key, sample in on_target.items() if sample.at_worst.did_worse)
        unsettled.update(key for key in (*at_worst.regressed, *at_worst.fell_together) if key in on_target)
    return unsettled


def budget_of(plan: Plan) -> int:
    """The most extra trials of a whole run, both sides counted."""
    if plan.gate.max_extra_trials is not None:
        return plan.gate.max_extra_trials
    return 1000 + 6 * plan.case_count


def extra_trials_run(evidence: Evidence, samples: Samples) -> int:
    """On both sides."""
    run = 0
    for key, sample in samples.items():
        run += sample.extra_count
        if sample.live:
            run += max(0, len(evidence.outcomes["baseline"].get(key, "")) - sample.repeats)
    return run
