"""What a comparison means for the verdict in regression mode, in words and counts."""

from collections.abc import Iterator, Sequence

from evalgate.base.records import Manifest
from evalgate.base.text import clip, counted, dollars, percent
from evalgate.gate.decision import CaseResult, Comparison, Counts, Drift, MustPass, SuiteChange
from evalgate.gate.drift import LATENCY, MEASURES
from evalgate.gate.metrics import on_targets

_MOST_NAMED = 3
_WHY_IT_MUST_PASS: dict[MustPass, str] = {
    "no_baseline": "with no baseline, every case must pass",
    "new": "a case that the baseline lacks must pass",
    "changed": "a case whose definition changed must pass",
    "ungraded": "a case that the baseline could not grade must pass",
    "thin": "what passed on a baseline of fewer than five repeats must pass",
}


def tally(case: CaseResult, comparison: Comparison | None) -> str:
    """Such as "passed 5 of 5 times on main, 0 of 12 times now"."""
    before = comparison.baseline_cases.get(case.key) if comparison else None
    if comparison and before and before.trials:
        return f"passed {_times(before)} on {comparison.name}, {_times(case)} now"
    return f"passed {_times(case)}"


def _times(case: CaseResult) -> str:
    return f"{case.passes} of {counted(case.trials, 'time')}"


def regressions(manifest: Manifest, cases: Sequence[CaseResult], comparison: Comparison) -> Iterator[str]:
    regressed = [case for case in cases if case.change == "regressed"]
    if len(regressed) == 1:
        yield f"{_named(manifest, regressed[0])} regressed: it {tally(regressed[0], comparison)}"
    elif regressed[_MOST_NAMED:]:
        # A run that is red confirms only a few.
        rest = sum(case.change == "undecided" and case.disposition == "behavior_failure" for case in cases)
        more = f", and {rest:,} more may have" if rest else ""
        yield f"{counted(len(regressed), 'case')} regressed{on_targets(manifest, regressed)}{more}"
    elif regressed:
        yield f"{counted(len(regressed), 'case')} regressed: {names_of(manifest, regressed)}"
    yield from fallen_suites(manifest, comparison)
    if together := [case for case in cases if case.key in comparison.fell_together]:
        how = "regressed together, by more than chance explains"
        yield f"{counted(len(together), 'case')} {how}: {names_of(manifest, together)}"


def fallen_suites(manifest: Manifest, comparison: Comparison) -> Iterator[str]:
    for suite in (suite for suite in comparison.suites if suite.change == "regressed"):
        yield f"{_suite(manifest, suite)} got worse: {_evidence(suite, comparison)}"


def _evidence(suite: SuiteChange, comparison: Comparison) -> str:
    """The counts of the test that decided."""
    if suite.shown_by_pairs:
        worse, better = counted(suite.lost_in_all, "time"), counted(suite.gained_in_all, "time")
        return f"asked the same as {comparison.name}, it did worse {worse} and better {better}"
    before, here = map(percent, suite.trials_passed)
    return f"{before} of trials passed on {comparison.name}, {here} now"


def unexcused(manifest: Manifest, cases: Sequence[CaseResult]) -> Iterator[str]:
    failed = [case for case in cases if case.disposition == "behavior_failure" and case.change != "regressed"]
    for why in dict.fromkeys(case.must_pass for case in failed if case.must_pass):
        alike = [case for case in failed if case.must_pass == why]
        yield f"{counted(len(alike), 'case')} failed{on_targets(manifest, alike)}, and {_WHY_IT_MUST_PASS[why]}"


def undecided(manifest: Manifest, cases: Sequence[CaseResult], comparison: Comparison) -> Iterator[str]:
    """The doubt that the extra trials left."""
    if doubtful := [case for case in cases if case.excused and case.change == "undecided"]:
        yield f"{counted(len(doubtful), 'case')} may have got worse{on_targets(manifest, doubtful)}"
    for suite in comparison.suites:
        if suite.change == "undecided":
            yield f"{_suite(manifest, suite)} may have got worse ({_evidence(suite, comparison)})"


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
    moved = f"from {amount(drift, drift.baseline)} to {amount(drift, drift.head)}"
    moved += " per trial" if drift.figure in MEASURES else ""
    return f"{name} {'got' if drift.change == 'regressed' else 'may have got'} worse: {moved} ({share}{allowed})"


def amount(drift: Drift, value: float) -> str:
    if drift.figure == "total_cost_usd":
        return dollars(value)
    return (f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}") + (" s" if drift.figure == LATENCY else "")


def why_passed(manifest: Manifest, cases: Sequence[CaseResult], counts: Counts, comparison: Comparison) -> str:
    doubts = list(undecided(manifest, cases, comparison))
    passed = f"{counts.passed:,} of {counted(counts.planned, 'case')} passed"
    if doubts:
        return f"no confirmed regression against {comparison.name}; {passed}, and {' and '.join(doubts)}"
    excused = sum(case.excused and not case.eval.known_failure for case in cases)
    failures = f"{counted(excused, 'failure')} {'does' if excused == 1 else 'do'} not block"
    return f"no regression against {comparison.name}; {passed}, and {failures}"


def _named(manifest: Manifest, case: CaseResult) -> str:
    return f"`{clip(case.id, 120)}`" + (f" on `{case.target}`" if len(manifest.targets) > 1 else "")


def names_of(manifest: Manifest, cases: Sequence[CaseResult]) -> str:
    rest = f" and {len(cases) - _MOST_NAMED} more" if cases[_MOST_NAMED:] else ""
    return ", ".join(_named(manifest, case) for case in cases[:_MOST_NAMED]) + rest


def _suite(manifest: Manifest, suite: SuiteChange) -> str:
    return f"the suite on `{suite.target}`" if len(manifest.targets) > 1 else "the suite"
