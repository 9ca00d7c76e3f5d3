"""The trials that a verdict is owed, above all a live baseline's."""

import math

from evalgate.gate.evidence import FAIL, MISSING, CaseKey
from evalgate.gate.outages import attempts_owed
from evalgate.gate.scheduling.budget import Budget
from evalgate.gate.scheduling.reruns import is_in_doubt
from evalgate.gate.scheduling.run import MOST_NAMED, USUAL_WHOLE_RUNS, RunSoFar, Wanted

_WORTH_COMPARING = math.log(6)  # with this much evidence against a record, a live baseline runs the whole suite
_BAN_SEARCHES = (10, 40)  # a live baseline's further trials, over all the cases that broke a ban here


def unfinished_trials(run: RunSoFar) -> list[Wanted]:
    """What a round that was cut short left, and a live baseline's half of each pair that is to be compared."""
    compared_whole = _targets_to_compare_whole(run)
    wanted = []
    for key, sample in run.samples.items():
        if sample.extra_count and MISSING in sample.head:
            wanted += run.missing_trials(key, "head", len(sample.head))
        if sample.paired and sample.has_half_pairs and _needs_baseline(run, key, compared_whole):
            wanted += run.missing_trials(key, "baseline", sample.repeats + sample.extra_count)
    return wanted


def granted_trials(budget: Budget) -> list[Wanted]:
    run = budget.run
    compared_whole = _targets_to_compare_whole(run)
    wanted = []
    for key, extra_count in budget.granted.items():
        sample = run.samples[key]
        wanted += run.missing_trials(key, "head", sample.repeats + extra_count)
        if sample.paired and _needs_baseline(run, key, compared_whole):
            wanted += run.missing_trials(key, "baseline", sample.repeats + extra_count)
    return wanted


def _needs_baseline(run: RunSoFar, key: CaseKey, compared_whole: set[str]) -> bool:
    sample = run.samples[key]
    if sample.ever_failed or sample.looks_improved or key in run.broken_bans:
        return True
    if sample.known_failure and FAIL in sample.head:
        return False
    _, target = key
    return target in compared_whole


def _targets_to_compare_whole(run: RunSoFar) -> set[str]:
    """Those of which a live baseline runs every case, and not only the ones that failed."""
    plan = run.plan
    if not plan.has_live_baseline:
        return set()
    # A shard cannot know of the others' failures, and the default mode is there to compare.
    if plan.gate.watch or plan.shard or plan.gate.mode != "regression":
        return set(run.suites)
    targets = {target for _, target in run.broken_bans}
    for target, suite in run.suites.items():
        if suite.is_compared or (suite.has_failures and (plan.advisory is None or suite.evidence >= _WORTH_COMPARING)):
            targets.add(target)
    return targets


def last_comparison(run: RunSoFar) -> list[Wanted]:
    """Where a record leaves a fall of the suite in doubt to the end, the live baseline runs all of it."""
    wanted = []
    for target, suite in run.suites.items():
        if suite.has_failures and not suite.is_compared and is_in_doubt(run, suite) and not run.is_red:
            for key, sample in run.cases_of(target).items():
                wanted += run.missing_trials(key, "baseline", sample.repeats + sample.extra_count)
    return wanted


def attempts_of_lost_cases(budget: Budget) -> list[Wanted]:
    """For a case that has no grade at all they are like retries, and made whatever the budget."""
    run = budget.run
    wanted = []
    for key, side, attempts in attempts_owed(run.plan, run.evidence, run.samples):
        sample = run.samples[key]
        step = 1 if run.paces[key] == "single" else attempts
        if side == "baseline" or not sample.table.head_trials or budget.grant({key: sample.extra_count + step}):
            wanted += run.missing_trials(key, side, len(run.outcomes(key, side)) + step)
    return wanted


def search_for_bans(budget: Budget) -> list[Wanted]:
    """Whether a live baseline, too, now and then breaks a ban that was broken here."""
    run = budget.run
    keys = [key for key in run.broken_bans if run.samples[key].live and run.samples[key].table.baseline_trials]
    keys = keys[:MOST_NAMED]
    for further_trials in _BAN_SEARCHES:
        wanted = []
        for key in keys:
            trials = len(run.samples[key].head) + math.ceil(further_trials / len(keys))
            if run.paces[key] == "whole":
                trials = min(trials, USUAL_WHOLE_RUNS)
            wanted += run.missing_trials(key, "baseline", trials)
        if wanted:
            return wanted[: max(0, budget.left)]
    return []
