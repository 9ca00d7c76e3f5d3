"""Splits a case's trials by check, so that failing one check on the baseline does not excuse failing another here."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from evalgate.gate.evidence import FAIL, PASS, AttemptSummary, CaseKey, CheckSummary, Evidence


class Outcomes(NamedTuple):
    """Of a case, or of one of its checks: a letter for each trial."""

    baseline: str
    head: str


class ByCheck(NamedTuple):
    failed: tuple[Outcomes, ...] = ()  # of each check that failed here
    check_count: int = 0  # with those that did not


def outcomes_by_check(evidence: Evidence, key: CaseKey, case: Outcomes, *, strict: bool) -> ByCheck:
    """Empty where the checks tell no more than the case does. A check that a trial did not fail counts as passed."""
    here = _failed_trials(evidence.trials(key), strict=strict)
    before = _failed_trials(evidence.trials(key, "baseline"), strict=strict)
    definitions = {attempt.definition for attempt in (*here.values(), *before.values())}
    is_edited = len(definitions) > 1
    checks_here = _checks_in(here, is_edited=is_edited)
    checks_before = _checks_in(before, is_edited=is_edited)
    gone = {name: check for name, check in checks_before.items() if name not in checks_here}

    failed = []
    for name, check in checks_here.items():
        head = _letters(case.head, here, {name}, is_edited=is_edited)
        if FAIL not in head:
            continue
        counterparts = {name}
        if name not in checks_before:
            # It may be one of those under another name: reworded, or from a record that does not tell checks apart.
            counterparts = {old for old, was in gone.items() if is_edited or not (was.is_placed and check.is_placed)}
        failed.append(Outcomes(_letters(case.baseline, before, counterparts, is_edited=is_edited), head))
    if len(checks_here) < 2 and all(outcomes == case for outcomes in failed):
        return ByCheck()
    return ByCheck(tuple(failed), len(checks_here))


class _FailedTrial(NamedTuple):
    definition: str
    gates: tuple[CheckSummary, ...]


def _failed_trials(trials: Mapping[int, AttemptSummary], *, strict: bool) -> dict[int, _FailedTrial]:
    failed = {}
    for number, attempt in trials.items():
        if attempt.failure:
            gates = tuple(check for check in attempt.failure.checks if strict or not check.soft)
            failed[number] = _FailedTrial(attempt.failure.definition, gates)
    return failed


def _name_of(check: CheckSummary, *, is_edited: bool) -> Hashable:
    """An id that comes from a check's position says nothing once the case is edited."""
    if is_edited and not check.is_placed:
        return check.kind, check.asks
    return check.id


def _checks_in(trials: Mapping[int, _FailedTrial], *, is_edited: bool) -> dict[Hashable, CheckSummary]:
    checks = {}
    for number in sorted(trials):
        for check in trials[number].gates:
            checks[_name_of(check, is_edited=is_edited)] = check
    return checks


def _letters(of_case: str, failed: Mapping[int, _FailedTrial], names: set[Hashable], *, is_edited: bool) -> str:
    """The case's letters, with a pass for each failure that is none of these checks'."""
    letters = list(of_case)
    for number, trial in failed.items():
        is_theirs = any(check.failed and _name_of(check, is_edited=is_edited) in names for check in trial.gates)
        if number <= len(letters) and not is_theirs:
            letters[number - 1] = PASS
    return "".join(letters)
