"""Tells a chance outage, which `max_infrastructure_rate` may allow, from a case that the change keeps from running."""

from collections.abc import Iterator

from evalgate.base.manifest import Plan
from evalgate.base.records import Side
from evalgate.gate.evidence import CaseKey, Evidence
from evalgate.gate.samples import Sample, Samples, table_of

ATTEMPTS = 5  # after so many, an outage is not put down to chance


def never_ran(evidence: Evidence, samples: Samples) -> list[CaseKey]:
    """The cases of which every attempt here could not run."""
    keys = []
    for key, sample in samples.items():
        has_no_grade = bool(sample.head) and not sample.table.head_trials
        if has_no_grade and all(attempt.disposition == "infrastructure_failure" for attempt in evidence.attempts(key)):
            keys.append(key)
    return keys


def cannot_run_only_here(evidence: Evidence, samples: Samples) -> set[CaseKey]:
    lost = never_ran(evidence, samples)
    return {
        key
        for key in lost
        if len(evidence.attempts(key)) >= ATTEMPTS and _runs_on_baseline(evidence, key, samples[key])
    }


def are_too_many(plan: Plan, lost: list[CaseKey]) -> bool:
    return len(lost) > plan.gate.max_infrastructure_rate * plan.case_count


def attempts_owed(plan: Plan, evidence: Evidence, samples: Samples) -> Iterator[tuple[CaseKey, Side, int]]:
    """How many more attempts it may take to tell, first here and then on a live baseline."""
    lost = never_ran(evidence, samples)
    if are_too_many(plan, lost):  # the rate allows none of them
        return
    for key in lost:
        sample = samples[key]
        runs_there = _runs_on_baseline(evidence, key, sample)
        can_ask_baseline = sample.live and not sample.absent
        if not (runs_there or can_ask_baseline):
            continue
        owed_here = ATTEMPTS - len(evidence.attempts(key))
        owed_there = ATTEMPTS - len(evidence.attempts(key, "baseline"))
        if owed_here > 0:
            yield key, "head", owed_here
        elif owed_there > 0 and not runs_there:
            yield key, "baseline", owed_there


def _runs_on_baseline(evidence: Evidence, key: CaseKey, sample: Sample) -> bool:
    """Or in the record that stands beside a live one, so that an outage of that side hides nothing."""
    return table_of(evidence.outcomes["baseline"].get(key, "") + sample.advisory, "").baseline_trials > 0
