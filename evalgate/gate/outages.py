"""Tells a chance outage, which `max_infrastructure_rate` may allow, from a case that the change keeps from running."""

from collections.abc import Iterator
from itertools import takewhile

from evalgate.base.manifest import Plan
from evalgate.base.records import Side
from evalgate.gate.evidence import FAIL, UNGRADED, AttemptSummary, CaseKey, Evidence
from evalgate.gate.samples import Sample, Samples, table_of

ATTEMPTS = 5  # after so many in a row, an outage is not put down to chance


def never_ran(evidence: Evidence, samples: Samples) -> list[CaseKey]:
    """The cases of which every attempt here could not run."""
    keys = []
    for key, sample in samples.items():
        has_no_grade = bool(sample.head) and not sample.table.head_trials
        if has_no_grade and all(attempt.disposition == "infrastructure_failure" for attempt in evidence.attempts(key)):
            keys.append(key)
    return keys


def are_too_many(plan: Plan, lost: list[CaseKey]) -> bool:
    return len(lost) > plan.gate.max_infrastructure_rate * plan.case_count


def cannot_run_only_here(plan: Plan, evidence: Evidence, samples: Samples) -> set[CaseKey]:
    keys = set()
    for key, streak in _streaks(plan, evidence, samples):
        if len(streak) >= ATTEMPTS and _runs_on_baseline(evidence, key, samples[key], streak):
            keys.add(key)
    return keys


def attempts_owed(plan: Plan, evidence: Evidence, samples: Samples) -> Iterator[tuple[CaseKey, Side, int]]:
    """How many more attempts it may take to tell, first here and then on a live baseline."""
    if are_too_many(plan, never_ran(evidence, samples)):  # the rate allows none of them
        return
    for key, streak in _streaks(plan, evidence, samples):
        sample = samples[key]
        there = evidence.attempts(key, "baseline")
        runs_there = _runs_on_baseline(evidence, key, sample, streak)
        can_ask_baseline = sample.live and not sample.absent and not any(attempt.graded for attempt in there)
        if not (runs_there or can_ask_baseline):
            continue
        if len(streak) < ATTEMPTS:
            yield key, "head", ATTEMPTS - len(streak)
        elif len(there) < ATTEMPTS and not runs_there:
            yield key, "baseline", ATTEMPTS - len(there)


def _streaks(plan: Plan, evidence: Evidence, samples: Samples) -> Iterator[tuple[CaseKey, list[AttemptSummary]]]:
    """Each case's last attempts here that broke off, whether or not they had failed a check by then."""
    if plan.regraded:  # an answer that was never stored is no outage
        return
    for key, sample in samples.items():
        if not sample.head.endswith((UNGRADED, FAIL)) or (sample.known_failure and FAIL in sample.head):
            continue
        if streak := list(takewhile(lambda attempt: attempt.fault, reversed(evidence.attempts(key)))):
            yield key, streak


def _runs_on_baseline(evidence: Evidence, key: CaseKey, sample: Sample, streak: list[AttemptSummary]) -> bool:
    """Or in the record that stands beside a live one, so that an outage of that side hides nothing."""
    if all(attempt.graded for attempt in streak):
        # An eval may break off because of the very check that it failed, and then does so there too.
        failures = [attempt for attempt in evidence.attempts(key, "baseline") if attempt.failure]
        return 2 * sum(attempt.fault is None for attempt in failures) > len(failures)
    return table_of(evidence.outcomes["baseline"].get(key, "") + sample.advisory, "").baseline_trials > 0
