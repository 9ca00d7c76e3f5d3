"""Says which trials a comparison still needs: a live baseline's, and extra ones where there is doubt."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Literal, NamedTuple

from evalgate.base.manifest import Manifest, Plan
from evalgate.base.records import Side
from evalgate.gate.basis import CHECKED_TRIALS, basis_of, cases_to_check
from evalgate.gate.evidence import MISSING, PASS, CaseKey, Evidence
from evalgate.gate.exact import Table, sign_p, stratified_p
from evalgate.gate.samples import LAST_LOOK, LOOKS, WHOLE_RUNS_LOOK, Sample, samples_of
from evalgate.gate.significance import (
    Samples,
    budget_of,
    case_fell,
    count_flips,
    extra_trials_spent,
    suite_change,
    suites_by_target,
    suspected_regressions,
)
from evalgate.gate.verdict import decide

# What a round costs. A batch takes long however small it is, and some tools can only run their whole suite again.
Pace = Literal["single", "batch", "whole"]
# How many extra trials a suspected regression has after each round.
_STEPS: dict[Pace, tuple[int, ...]] = {
    "single": (1, 2, 3, 4, 6, 9, 12, 18, 24, 36, 48, LAST_LOOK),
    "batch": (3, 12, LAST_LOOK),
    "whole": (1, 2, 3, 4, 6, 9, WHOLE_RUNS_LOOK, 24),
}
_TRIALS_TO_CONFIRM = 12  # the extra trials that are set aside for a clear fall

# The whole suite runs again beside a live baseline while its p-value is this low, before each of three rounds.
_RERUN_P = (0.2, 0.2, 0.2)
_RERUN_P_WITH_ADVISORY = (0.35, 0.2, 0.1)

# A live baseline runs the whole suite if its p-value against an advisory baseline is this low.
_ADVISORY_P = 0.06
_ADVISORY_P_WITHOUT_FIXES = 0.03

_MOST_NAMED = 10  # about as many failures as a comment names unfolded


class Wanted(NamedTuple):
    key: CaseKey
    side: Side
    trial: int


def wanted_trials(manifest: Manifest, evidence: Evidence, paces: Mapping[CaseKey, Pace]) -> list[Wanted]:
    """The next round for the cases in `paces`; empty once there is nothing more to learn or to spend.

    It never asks for a trial that has a record, graded or not, nor for one past the last look, so it ends.
    """
    if not paces:
        return []
    if checks := _checks_of_live_baseline(manifest, evidence, paces):
        return checks
    basis = basis_of(manifest, evidence)
    return _next_round(basis.manifest, basis.evidence, paces)


def _checks_of_live_baseline(manifest: Manifest, evidence: Evidence, paces: Mapping[CaseKey, Pace]) -> list[Wanted]:
    """They come first, since they may show that another baseline must decide."""
    wanted: list[Wanted] = []
    for key, sample in cases_to_check(manifest, evidence, paces).items():
        wanted += _extra_trials_up_to(key, sample, CHECKED_TRIALS - sample.repeats)
    if wanted and len(wanted) <= _budget_left(manifest.plan, samples_of(manifest, evidence, paces)):
        return wanted
    return []


def _budget_left(plan: Plan, samples: Samples) -> int:
    """A shard gets its share."""
    return budget_of(plan) * len(samples) // plan.case_count - extra_trials_spent(samples)


def _next_round(manifest: Manifest, evidence: Evidence, paces: Mapping[CaseKey, Pace]) -> list[Wanted]:
    plan = manifest.plan
    samples = samples_of(manifest, evidence, paces)
    owed = [*_planned_baseline_trials(plan, samples), *_unfinished_pairs(samples)]
    if owed:
        return owed

    budget_left = _budget_left(plan, samples)
    if of_new_cases := list(_trials_of_new_cases(plan, samples, budget_left, paces)):
        return of_new_cases
    suite_reruns = list(_suite_reruns(plan, samples, budget_left, paces))

    suspected = suspected_regressions(samples)
    confirmed = _confirmed_regressions(plan, suspected, cases_elsewhere=plan.case_count - len(samples))
    to_follow = {}
    for key, sample in suspected.items():
        if key not in confirmed and _deserves_more_trials(sample, paces[key]):
            to_follow[key] = sample

    # A run that is red already spends trials only on the cases that its comment names.
    named = _cases_to_name(plan, evidence, suspected, confirmed)
    could_save_trials = bool(suite_reruns) or any(key not in named for key in to_follow)
    if could_save_trials and _is_red(manifest, evidence, any_confirmed=bool(confirmed)):
        suite_reruns = []
        to_follow = {key: to_follow[key] for key in named if key in to_follow}
    if suite_reruns:
        return suite_reruns
    return list(_follow_ups(to_follow, budget_left, paces))


def _trials_of_new_cases(
    plan: Plan, samples: Samples, budget_left: int, paces: Mapping[CaseKey, Pace]
) -> Iterator[Wanted]:
    """The next step of each that has no baseline result. Together they leave half of the budget to the other cases."""
    if plan.gate.mode != "regression":
        return
    alone = {key: sample for key, sample in samples.items() if sample.stands_alone}
    affordable = (budget_left - extra_trials_spent(alone)) // 2
    for key, sample in alone.items():
        if not sample.majority_is_open:
            continue
        next_step = min(step for step in _STEPS[paces[key]] if step > sample.extra_count)
        affordable -= next_step - sample.extra_count
        if affordable < 0:
            return
        yield from _extra_trials_up_to(key, sample, next_step)


def _confirmed_regressions(plan: Plan, suspected: Samples, cases_elsewhere: int) -> set[CaseKey]:
    """A shard supposes that every other shard's case is suspected too, so that the merge confirms what it does."""
    most_suspected = len(suspected) + cases_elsewhere
    case_count = plan.case_count
    return {key for key, sample in suspected.items() if case_fell(plan, sample, most_suspected, case_count)}


def _cases_to_name(plan: Plan, evidence: Evidence, suspected: Samples, confirmed: Collection[CaseKey]) -> list[CaseKey]:
    """The suspected regressions that a red run still confirms.

    A comment has a row for each cause, so one case of each kind of failure comes before the others.
    """
    eval_of: dict[str, str] = {}
    for planned in plan.evals:
        eval_of |= dict.fromkeys(planned.cases, planned.id)
    # Those that have had trials keep their places, or each that is cleared would make room for another.
    ranked = sorted(
        suspected, key=lambda key: (key not in confirmed, -suspected[key].extra_count, -suspected[key].drop)
    )

    first_of_kind = {}
    others = []
    for key in ranked:
        case, target = key
        kind = eval_of[case], target, _zero_scores(key, evidence)
        if kind in first_of_kind:
            others.append(key)
        else:
            first_of_kind[kind] = key
    return [*first_of_kind.values(), *others][:_MOST_NAMED]


def _zero_scores(key: CaseKey, evidence: Evidence) -> tuple[str, ...]:
    """The names of the scores that were 0 in the first trial that this case failed."""
    failures = [attempt for attempt in evidence.trials(key).values() if attempt.disposition == "behavior_failure"]
    return tuple(name for name, score in failures[0].scores if score == 0)


def _deserves_more_trials(sample: Sample, pace: Pace) -> bool:
    if pace == "whole":
        # Whole runs cost so much that the last step is only for a case that has passed no extra trial.
        *_, usual_limit, last_step = _STEPS[pace]
        limit = usual_limit if PASS in sample.head_extra else last_step
        if sample.extra_count >= limit:
            return False
    return sample.worth_more


def _is_red(manifest: Manifest, evidence: Evidence, *, any_confirmed: bool) -> bool:
    if manifest.plan.shard:  # only the merge can test the suite
        return any_confirmed and manifest.plan.gate.mode == "regression"
    return decide(manifest, evidence).verdict == "failed"


def _planned_baseline_trials(plan: Plan, samples: Samples) -> Iterator[Wanted]:
    """What a live baseline owes: of each failure, and of every case on a target whose suite is compared."""
    awaiting = {key: sample for key, sample in samples.items() if sample.awaits_baseline}
    if not awaiting:
        return
    compared_whole = _targets_to_compare_whole(plan, samples)
    for key, sample in awaiting.items():
        _, target = key
        if sample.failed or target in compared_whole:
            yield from _missing_trials(key, "baseline", sample.baseline, range(sample.repeats))


def _targets_to_compare_whole(plan: Plan, samples: Samples) -> set[str]:
    every_target = {target.name for target in plan.targets}
    # A shard cannot know of the others' failures, and the default mode is there to compare.
    if plan.gate.watch or plan.shard or plan.gate.mode != "regression":
        return every_target
    if plan.advisory is None:
        if any(sample.failed and not sample.absent for sample in samples.values()):
            return every_target
        return set()  # with no failure there is nothing to excuse
    tables_by_target: dict[str, Counter[Table]] = defaultdict(Counter)
    for (_, target), sample in samples.items():
        tables_by_target[target][sample.against_advisory] += 1
    return {target for target, tables in tables_by_target.items() if _looks_worse_than_advisory(tables)}


def _looks_worse_than_advisory(tables: Counter[Table]) -> bool:
    if stratified_p(tables) <= _ADVISORY_P:
        return True
    # Cases that were fixed since that run was stored would hide as many losses, so it also looks without them.
    without_fixes = {}
    for table, cases in tables.items():
        # A case that failed on the stored run and passes now has no more passes in all than it has trials now.
        if table.baseline_passes + table.head_passes > table.head_trials:
            without_fixes[table] = cases
    return stratified_p(without_fixes) <= _ADVISORY_P_WITHOUT_FIXES


def _unfinished_pairs(samples: Samples) -> Iterator[Wanted]:
    """Half a pair is always completed, so that whether a pair counts never depends on its outcome."""
    for key, sample in samples.items():
        if sample.unfinished:
            yield from _extra_trials_up_to(key, sample, sample.extra_count)


def _suite_reruns(plan: Plan, samples: Samples, budget_left: int, paces: Mapping[CaseKey, Pace]) -> Iterator[Wanted]:
    """Extra pairs for every case of each target whose suite looks worse than on a live baseline, and is unconfirmed."""
    if not plan.has_live_baseline:
        return
    limits = _RERUN_P_WITH_ADVISORY if plan.advisory else _RERUN_P
    batched = {target for (_, target), pace in paces.items() if pace == "batch"}
    for target, sample_counts in suites_by_target(plan, samples).items():
        rounds_done = min(sample.extra_count for sample in sample_counts)
        if rounds_done >= len(limits):
            continue
        at_worst = Counter(sample.at_worst for sample in sample_counts.elements())
        lost, gained = count_flips(at_worst, rounds_done)
        if sign_p(lost, gained) > limits[rounds_done]:
            continue
        if suite_change(plan, target, sample_counts, unconfirmed=sample_counts).change == "regressed":
            continue

        # A batch takes all the rounds at once, or as many as the budget allows.
        most_rounds = len(limits) if target in batched else rounds_done + 1
        for rounds in range(most_rounds, rounds_done, -1):
            wanted = list(_suite_trials_up_to(target, samples, rounds))
            # Half is kept for single cases, which a small budget serves better.
            if 2 * len(wanted) <= budget_left:
                budget_left -= len(wanted)
                yield from wanted
                break


def _suite_trials_up_to(target: str, samples: Samples, extra_count: int) -> Iterator[Wanted]:
    for key, sample in samples.items():
        _, case_target = key
        if case_target == target and sample.compared:
            yield from _extra_trials_up_to(key, sample, extra_count)


def _follow_ups(suspected: Samples, budget_left: int, paces: Mapping[CaseKey, Pace]) -> Iterator[Wanted]:
    """The next step of each suspected regression, the likeliest fall first, as far as the budget goes."""
    for key in sorted(suspected, key=lambda key: (-suspected[key].drop, -suspected[key].extra_count)):
        sample = suspected[key]
        next_step = min(step for step in _STEPS[paces[key]] if step > sample.extra_count)
        affordable = sample.extra_count + budget_left // sample.cost_of(1)
        extra_count = min(next_step, affordable)
        if extra_count <= sample.extra_count:
            return
        yield from _extra_trials_up_to(key, sample, extra_count)

        # Enough is set aside to confirm a clear fall: a short budget had better settle some cases than begin all.
        reserved = extra_count
        if sample.may_have_regressed:
            reserved = min(look for look in LOOKS if look >= max(extra_count, _TRIALS_TO_CONFIRM))
        budget_left -= sample.cost_of(reserved - sample.extra_count)


def _extra_trials_up_to(key: CaseKey, sample: Sample, extra_count: int) -> Iterator[Wanted]:
    """What a case lacks of so many extra trials, on each side that takes them."""
    indexes = range(sample.repeats, sample.repeats + extra_count)
    yield from _missing_trials(key, "head", sample.head, indexes)
    if sample.paired:
        yield from _missing_trials(key, "baseline", sample.baseline, indexes)


def _missing_trials(key: CaseKey, side: Side, outcomes: str, indexes: range) -> Iterator[Wanted]:
    for index in indexes:
        if index >= len(outcomes) or outcomes[index] == MISSING:
            yield Wanted(key, side, index + 1)
