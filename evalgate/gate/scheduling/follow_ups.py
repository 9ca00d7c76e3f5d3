"""Says which single cases get extra trials."""

from evalgate.gate.evidence import PASS, CaseKey
from evalgate.gate.samples import MOST_EXTRA_TRIALS
from evalgate.gate.scheduling.budget import Budget
from evalgate.gate.scheduling.run import MOST_NAMED, USUAL_WHOLE_RUNS, Pace, RunSoFar
from evalgate.gate.significance import has_improved

# How many extra trials a case has after each round in which it is followed.
_STEPS: dict[Pace, tuple[int, ...]] = {
    "single": (1, 2, 3, 4, 6, 8, 10, 12, 15, 18, 24, 30, 36, 48, MOST_EXTRA_TRIALS),
    "batch": (4, 15, MOST_EXTRA_TRIALS),
    "whole": (1, 2, 3, 4, 6, 8, 10, 12, 14, 16, 24),
}
_TRIALS_TO_CONFIRM = 12  # the extra trials that are set aside for a clear fall


def _next_step(run: RunSoFar, key: CaseKey) -> int:
    """The extra trials that a case has, if it has had its last step."""
    done = run.samples[key].extra_count
    return min((step for step in _STEPS[run.paces[key]] if step > done), default=done)


def follow_new_cases(budget: Budget) -> None:
    """Those that have no baseline result. Together they leave half of the budget to the other cases."""
    run = budget.run
    if run.plan.gate.mode != "regression":
        return
    alone = {key: sample for key, sample in run.samples.items() if sample.stands_alone}
    kept = (budget.left + sum(sample.extra_count for sample in alone.values())) / 2
    for key, sample in alone.items():
        if sample.majority_is_open:
            step = {key: _next_step(run, key)}
            if budget.left - budget.cost_of(step) < kept:
                return
            budget.grant(step)


def suspected_regressions(run: RunSoFar) -> list[CaseKey]:
    """The likeliest fall first."""
    keys = []
    for key, sample in run.samples.items():
        if not sample.suspected or key in run.confirmed or sample.is_mostly_ungraded:
            continue
        # Whole runs cost so much that the last steps are only for a case that has never passed.
        if run.paces[key] == "whole" and sample.extra_count >= USUAL_WHOLE_RUNS and PASS in sample.head:
            continue
        if sample.in_doubt or sample.rests_on_one_trial:
            keys.append(key)
    return sorted(keys, key=lambda key: -run.samples[key].suspicion)


def confirm_regressions(budget: Budget, keys: list[CaseKey]) -> None:
    """The next step of each, as far as the budget goes."""
    for key in keys:
        step = _next_step(budget.run, key)
        while step > 0 and not budget.grant({key: step}):
            step -= 1
        # Enough is set aside to confirm a clear fall: a short budget had better settle some cases than begin all.
        budget.left -= budget.cost_of({key: _TRIALS_TO_CONFIRM})
        if budget.left <= 0:
            return


def cases_to_name(run: RunSoFar) -> set[CaseKey]:
    """The suspected regressions that a red run still confirms.

    A comment has a row for each cause, so one case of each kind of failure comes before the others.
    """
    suspected = {key: sample for key, sample in run.samples.items() if sample.suspected}
    if len(suspected) <= MOST_NAMED:
        return set(suspected)
    # Those that have had trials keep their places, or each that is cleared would make room for another.
    ranked = sorted(
        suspected, key=lambda key: (key not in run.confirmed, -suspected[key].extra_count, -suspected[key].suspicion)
    )
    first_of_kind = {}
    others = []
    for key in ranked:
        kind = _kind_of_failure(run, key)
        if kind in first_of_kind:
            others.append(key)
        else:
            first_of_kind[kind] = key
    return set([*first_of_kind.values(), *others][:MOST_NAMED])


def _kind_of_failure(run: RunSoFar, key: CaseKey) -> tuple[str, ...]:
    """Its target, its eval, and the checks that its first failure failed."""
    _, target = key
    for attempt in run.evidence.attempts(key):
        if attempt.failure:
            return target, attempt.failure.eval, *(check.id for check in attempt.failure.checks if check.failed)
    return (target,)


def follow_improvements(budget: Budget) -> None:
    """`improved` needs evidence too. That is worth a few cases' trials, and never a run of a whole suite."""
    run = budget.run
    keys = []
    for (case, target), sample in run.samples.items():
        never_passed_there = sample.looks_improved and PASS not in sample.baseline
        if never_passed_there and not sample.thin and run.paces[case, target] != "whole" and run.calls_agent(target):
            keys.append((case, target))
    keys.sort(key=lambda key: -run.samples[key].extra_count)
    for key in keys[:MOST_NAMED]:
        sample = run.samples[key]
        if not (sample.is_mostly_ungraded or has_improved(run.plan, sample)):
            budget.grant({key: _next_step(run, key)}, is_optional=True)
