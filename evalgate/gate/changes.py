"""What a comparison means for the verdict in regression mode, in words and counts."""

from collections import Counter
from collections.abc import Iterator, Sequence

from evalgate.base.records import Manifest
from evalgate.base.text import clip, counted
from evalgate.gate.decision import CaseResult, Comparison, Counts, Drift, MustPass, SuiteChange
from evalgate.gate.drift import MEASURES

_MOST_NAMED = 3
_WHY_IT_MUST_PASS: dict[MustPass, str] = {
    "no_baseline": "with no baseline, every case must pass",
    "new": "a case that the baseline lacks must pass",
    "changed": "a case whose definition changed must pass",
    "ungraded": "a case that the baseline could not grade must pass",
    "thin": "what passed on a baseline of fewer than five repeats must pass",
}


def tally(case: CaseResult, comparison: Comparison) -> str:
    """Such as "5 of 5 on main, 0 of 12 here"."""
    before, here = comparison.baseline_cases.get(case.key), f"{case.passes} of {case.trials} here"
    return f"{before.passes} of {before.trials} on {comparison.name}, {here}" if before and before.trials else here


def regressions(manifest: Manifest, cases: Sequence[CaseResult], comparison: Comparison) -> Iterator[str]:
    regressed = [case for case in cases if case.change == "regressed"]
    fallen = (suite for suite in comparison.suites if suite.change == "regressed")
    suites = [f"{_suite(manifest, suite)} got worse: {flips_in_words(suite)}" for suite in fallen]
    if len(regressed) > _MOST_NAMED:
        yield from suites
        yield f"{counted(len(regressed), 'case')} regressed"
    else:
        yield from (f"{_named(manifest, case)} regressed: {tally(case, comparison)}" for case in regressed)
        yield from suites
    if together := [case for case in cases if case.key in comparison.fell_together]:
        names = ", ".join(_named(manifest, case) for case in together[:_MOST_NAMED])
        rest = f" and {len(together) - _MOST_NAMED} more" if together[_MOST_NAMED:] else ""
        yield f"{counted(len(together), 'case')} fell together, by more than chance explains: {names}{rest}"


def flips_in_words(suite: SuiteChange) -> str:
    first = f"{suite.lost:,} lost and {suite.gained:,} gained on first trials"
    if suite.lost_in_all > suite.lost:
        return f"{first}, {suite.lost_in_all:,} and {suite.gained_in_all:,} over all pairs of trials"
    return first


def unexcused(cases: Sequence[CaseResult]) -> Iterator[str]:
    failed = (case for case in cases if case.disposition == "behavior_failure" and case.change != "regressed")
    for why, number in Counter(case.must_pass for case in failed).items():
        if why:
            yield f"{counted(number, 'case')} failed, and {_WHY_IT_MUST_PASS[why]}"


def undecided(manifest: Manifest, cases: Sequence[CaseResult], comparison: Comparison) -> Iterator[str]:
    """The doubt that the extra trials left."""
    if number := sum(case.excused and case.change == "undecided" for case in cases):
        yield f"{counted(number, 'case')} may have got worse"
    for suite in comparison.suites:
        if suite.change == "undecided":
            yield f"{_suite(manifest, suite)} may have got worse ({flips_in_words(suite)})"


def drifted(manifest: Manifest, comparison: Comparison | None, change: str) -> Iterator[str]:
    """The watched figures with this `change`."""
    drifts = comparison.drifts if comparison else ()
    return (drift_in_words(manifest, drift) for drift in drifts if drift.watch and drift.change == change)


def drift_in_words(manifest: Manifest, drift: Drift) -> str:
    name = f"`{clip(drift.figure, 80)}`" + (f" on `{drift.target}`" if len(manifest.targets) > 1 else "")
    if drift.change == "unsettled":
        return f"{name} is watched, and too few trials gave it a value on both sides"
    if drift.baseline is None or drift.head is None:
        return f"{name} is watched, but no case has a value on the baseline to compare with"
    allowed = f", where {drift.watch.allowed} is allowed" if drift.watch else ""
    share = f"{drift.head / drift.baseline - 1:+,.0%}".replace("-", "−") if drift.baseline > 0 else "from none"
    moved = f"from {amount(drift.baseline)} to {amount(drift.head)}{' a trial' if drift.figure in MEASURES else ''}"
    return f"{name} {'got' if drift.change == 'regressed' else 'may have got'} worse: {moved} ({share}{allowed})"


def amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def why_passed(manifest: Manifest, cases: Sequence[CaseResult], counts: Counts, comparison: Comparison) -> str:
    doubts = list(undecided(manifest, cases, comparison))
    passed = f"{counts.passed:,} of {counted(counts.planned, 'case')} passed"
    if doubts:
        return f"no confirmed regression against {comparison.name}; {passed}, and {' and '.join(doubts)}"
    excused = sum(case.excused and not case.eval.known_failure for case in cases)
    return f"no regression against {comparison.name}; {passed}, and the baseline excuses {excused:,}"


def _named(manifest: Manifest, case: CaseResult) -> str:
    return f"`{clip(case.id, 120)}`" + (f" on `{case.target}`" if len(manifest.targets) > 1 else "")


def _suite(manifest: Manifest, suite: SuiteChange) -> str:
    return f"the suite on `{suite.target}`" if len(manifest.targets) > 1 else "the suite"
