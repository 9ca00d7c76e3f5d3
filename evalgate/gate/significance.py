"""Tests the samples. docs/statistics.md proves that these tests together keep to `false_alarm`."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from evalgate.base.manifest import Plan
from evalgate.gate.decision import SuiteChange
from evalgate.gate.evidence import UNGRADED, CaseKey
from evalgate.gate.exact import Table, anytime_sign_p, binomial_tail, sign_p, stratified_p
from evalgate.gate.samples import Sample

WATCH_SHARE = 0.3  # of `false_alarm`, if anything is watched
RECORD_SHARE = 0.1  # of what is left, if a live baseline is held against its record
# The shares of the rest. They must add up to 1.
SUITE_SHARE = 0.25
CASE_SHARE = 0.25
POOLED_SHARE = 0.5
_LARGEST_GROUP = 12

Samples = Mapping[CaseKey, Sample]


@dataclass(frozen=True)
class Findings:
    regressed: tuple[CaseKey, ...]  # each confirmed by itself
    fell_together: tuple[CaseKey, ...]  # confirmed as a group, where none is by itself
    suites: tuple[SuiteChange, ...]


def examine(plan: Plan, samples: Samples) -> Findings:
    """Tests each suspected regression, then all of them as a group, and then each target's suite."""
    suspected = suspected_regressions(samples)
    regressed = tuple(key for key, sample in suspected.items() if case_fell(plan, sample, len(suspected), len(samples)))
    together: tuple[CaseKey, ...] = ()
    if not regressed:
        together = _fell_together(suspected, _level(plan) * POOLED_SHARE)

    confirmed: dict[str, Counter[Sample]] = defaultdict(Counter)
    for case, target in (*regressed, *together):
        confirmed[target][samples[case, target]] += 1
    suites = []
    for target, suite in suites_by_target(plan, samples).items():
        suites.append(suite_change(plan, target, suite, unconfirmed=suite - confirmed[target]))
    return Findings(regressed, together, tuple(suites))


def suspected_regressions(samples: Samples) -> Samples:
    return {key: sample for key, sample in samples.items() if sample.suspected}


def level_of_passes(plan: Plan) -> float:
    """The part of `false_alarm` that the tests of passes and failures have."""
    if plan.gate.watch:
        return plan.gate.false_alarm * (1 - WATCH_SHARE)
    return plan.gate.false_alarm


def holds_against_record(plan: Plan) -> bool:
    """Whether a live baseline is tested against the stored record of its own commit."""
    return plan.gate.mode == "regression" and plan.advisory is not None and plan.advisory.same_commit


def _level(plan: Plan) -> float:
    """The part that the tests of this commit against the baseline have."""
    if holds_against_record(plan):
        return level_of_passes(plan) * (1 - RECORD_SHARE)
    return level_of_passes(plan)


def case_fell(plan: Plan, sample: Sample, suspected_count: int, case_count: int) -> bool:
    """The test of extra trials pays for every suspected regression, and that of planned trials for every case."""
    p_value = min(sample.extra_p * suspected_count, sample.planned_p * case_count)
    return p_value <= _level(plan) * CASE_SHARE


def _fell_together(suspected: Samples, level: float) -> tuple[CaseKey, ...]:
    """The largest group of cases that is confirmed against a stored baseline.

    Five stored trials say little of one case, but chance rarely makes several look bad at once.
    """
    ranked = sorted((sample.p_at(sample.pooled_look), key) for key, sample in suspected.items() if not sample.live)
    for size in range(min(len(ranked), _LARGEST_GROUP), 1, -1):
        largest_p, _ = ranked[size - 1]
        if binomial_tail(size, len(suspected), largest_p) <= level / 2 ** (size - 1):
            return tuple(key for _, key in ranked[:size])
    return ()


def suites_by_target(plan: Plan, samples: Samples) -> dict[str, Counter[Sample]]:
    """For each target whose whole suite is compared, how many of its compared cases have each sample."""
    # Beside an advisory baseline, a live one may have run only the failures, which are no fair sample.
    partly_run = set()
    if plan.advisory:
        partly_run = {target for (_, target), sample in samples.items() if sample.awaits_baseline}
    groups = defaultdict(list)
    for (_, target), sample in samples.items():
        if sample.compared and target not in partly_run:
            groups[target].append(sample)
    return {target: Counter(group) for target, group in groups.items()}


def count_flips(suite: Counter[Sample], extra_count: int | None = None) -> tuple[int, int]:
    """Losses and gains against a live baseline, over the planned pairs and so many extra ones, or over all."""
    lost = gained = 0
    for sample, cases in suite.items():
        pairs = None if extra_count is None else sample.repeats + extra_count
        losses, gains = sample.flips(pairs)
        lost += losses * cases
        gained += gains * cases
    return lost, gained


def suite_change(plan: Plan, target: str, suite: Counter[Sample], unconfirmed: Counter[Sample]) -> SuiteChange:
    """`unconfirmed` leaves out the cases that are confirmed already, so that one broken case is not called a suite."""
    level = _level(plan) / len(plan.targets)
    tables: Counter[Table] = Counter()
    lost_first = gained_first = 0
    for sample, cases in suite.items():
        tables[sample.planned] += cases
        losses, gains = sample.flips(1)
        lost_first += losses * cases
        gained_first += gains * cases
    p_value = stratified_p(tables)
    planned_trials_fell = p_value <= level * SUITE_SHARE

    if plan.has_live_baseline:
        lost, gained = count_flips(unconfirmed)
        pairs_fell = anytime_sign_p(lost, gained) <= level * POOLED_SHARE
        may_have_fallen = sign_p(lost, gained) <= level
    else:
        lost = gained = 0
        pairs_fell = False
        may_have_fallen = p_value <= level

    change: Literal["regressed", "undecided", "unchanged"] = "unchanged"
    if planned_trials_fell or pairs_fell:
        change = "regressed"
    elif may_have_fallen and unconfirmed == suite:
        change = "undecided"
    return SuiteChange(
        target=target,
        change=change,
        lost=lost_first,
        gained=gained_first,
        p_value=p_value,
        lost_in_all=lost,
        gained_in_all=gained,
        trials_passed=_trials_passed(tables),
        shown_by_pairs=plan.has_live_baseline and not planned_trials_fell,
    )


def _trials_passed(tables: Counter[Table]) -> tuple[float, float]:
    """The share on the baseline and here. Each case counts once, however often it ran."""
    baseline = sum(cases * table.baseline_passes / table.baseline_trials for table, cases in tables.items())
    head = sum(cases * table.head_passes / table.head_trials for table, cases in tables.items())
    return baseline / tables.total(), head / tables.total()


def unsettled_cases(plan: Plan, samples: Samples) -> set[CaseKey]:
    """The suspected regressions that might be confirmed, but for trials that went ungraded.

    Missing evidence excuses nothing.
    """
    with_gaps = {key: sample for key, sample in samples.items() if sample.at_worst is not sample}
    if not with_gaps:
        return set()
    at_worst = examine(plan, {key: sample.at_worst for key, sample in samples.items()})
    unsettled = {*at_worst.regressed, *at_worst.fell_together}

    # An outage among the extra trials also uses up the budget of other suspected regressions.
    budget_was_wasted = any(sample.extra_count for sample in with_gaps.values())
    affected = samples if budget_was_wasted else with_gaps
    for key, sample in affected.items():
        if sample.suspected and sample.in_doubt:
            unsettled.add(key)

    for suite in at_worst.suites:
        if suite.change != "regressed":
            continue
        on_target = {(case, target): sample for (case, target), sample in samples.items() if target == suite.target}
        outcomes = "".join(sample.baseline + sample.head_extra for sample in on_target.values())
        if outcomes.count(UNGRADED) > plan.gate.max_infrastructure_rate * len(outcomes):
            unsettled.update(key for key, sample in on_target.items() if sample.at_worst.did_worse)
    return unsettled


def budget_of(plan: Plan) -> int:
    """The most extra trials of a whole run, both sides counted."""
    if plan.gate.max_extra_trials is not None:
        return plan.gate.max_extra_trials
    return 1000 + 6 * plan.case_count


def extra_trials_spent(samples: Samples) -> int:
    """How much of the budget is spent."""
    return sum(sample.cost_of(sample.extra_count) for sample in samples.values() if sample.extra_count)
