"""The rules on a comparison with the baseline: what got worse, and what may have."""

from collections.abc import Iterator, Sequence

from evalgate.base.errors import Problem
from evalgate.base.manifest import Flaw, Plan
from evalgate.base.text import clip, counted, dollars, percent
from evalgate.gate.decision import (
    CaseResult,
    Comparison,
    Drift,
    MustPass,
    OutsideChange,
    SuiteChange,
    Violation,
    keys_of,
)
from evalgate.gate.drift import LATENCY, MEASURES
from evalgate.gate.metrics import on_targets

MOST_NAMED = 3
_WHY_IT_MUST_PASS: dict[MustPass, str] = {
    "no_baseline": "with no baseline, every case must pass",
    "changed": "a case that another judge graded on the baseline must pass",
    "ungraded": "a case that the baseline could not grade must pass",
    "thin": "what passed on a baseline of fewer than five repeats must pass",
}


def regressions(plan: Plan, cases: Sequence[CaseResult], comparison: Comparison) -> Iterator[Violation]:
    """Of single cases, of a target's whole suite, and of a group of cases."""
    banned = [case for case in cases if case.broke_ban]
    if banned:
        reason = f"{counted(len(banned), 'case')} broke a ban on a tool, which no trial on {comparison.name} failed"
        yield naming(plan, reason, banned)
    if any(case.change == "regressed" and not case.broke_ban for case in cases):
        yield _regressed_cases(plan, [case for case in cases if not case.broke_ban], comparison)
    for suite in comparison.suites:
        if suite.change == "regressed":
            worse = [case for case in cases if case.target == suite.target and case.failed and not case.waived]
            yield Violation(_fall_in_words(plan, suite, comparison), keys_of(worse))
    together = [case for case in cases if case.key in comparison.fell_together]
    if together:
        reason = f"{counted(len(together), 'case')} regressed together, by more than chance explains"
        yield naming(plan, reason, together)


def _regressed_cases(plan: Plan, cases: Sequence[CaseResult], comparison: Comparison) -> Violation:
    regressed = [case for case in cases if case.change == "regressed"]
    # A run that is red confirms only a few, and spends no trials on clearing the others.
    unconfirmed = [case for case in cases if case.failed and case.change == "undecided"]
    held = keys_of(regressed + unconfirmed)
    if len(regressed) == 1:
        reason = f"{names_of(plan, regressed)} regressed: it {tally(regressed[0], comparison)}"
        return Violation(reason, held, named=keys_of(regressed))
    reason = f"{counted(len(regressed), 'case')} regressed"
    if len(regressed) <= MOST_NAMED:
        return Violation(f"{reason}: {names_of(plan, regressed)}", held, named=keys_of(regressed))
    reason += on_targets(plan, regressed)
    if unconfirmed:
        reason += f", and {len(unconfirmed):,} more may have"
    return Violation(reason, held)


def failures_that_must_pass(
    plan: Plan, cases: Sequence[CaseResult], comparison: Comparison | None
) -> Iterator[Violation]:
    """Those that the baseline can say nothing about."""
    by_cause: dict[MustPass, list[CaseResult]] = {}
    for case in cases:
        if case.failed and case.must_pass and case.change != "regressed":
            by_cause.setdefault(case.must_pass, []).append(case)
    for cause, failed in by_cause.items():
        where = on_targets(plan, failed)
        if cause == "new":
            failing = f"{counted(len(failed), 'new case')} failed most trials{where}, with no baseline to excuse that"
            advice = "If it is expected, say why under `known_failure`, or in an existing suite use `xfail` or its like"
            problem = Problem(failing, advice)
        elif comparison and comparison.flaw and cause == "not_base":
            problem = _excuses_nothing(f"{counted(len(failed), 'case')} failed{where}", comparison.flaw)
        else:
            problem = Problem(f"{counted(len(failed), 'case')} failed{where}, and {_WHY_IT_MUST_PASS[cause]}")
        yield Violation(str(problem), keys_of(failed), headline=problem.headline)


def _excuses_nothing(found: str, flaw: Flaw) -> Problem:
    return Problem(f"{found}, and the baseline excuses nothing: {flaw.cause}", flaw.advice)


def missing_base(plan: Plan, cases: Sequence[CaseResult], comparison: Comparison | None) -> Iterator[Violation]:
    """What keeps a comparison from standing for the base branch, apart from the failures that must then pass."""
    if comparison is None:
        return
    if comparison.flaw and plan.gate.watch and plan.has_live_baseline:
        unwatched = any(case.change != "new" for case in cases)
        if unwatched and not any(case.failed and case.must_pass == "not_base" for case in cases):
            problem = _excuses_nothing("no figure could be watched", comparison.flaw)
            yield Violation(str(problem), headline=problem.headline)
    for change in comparison.outside_changes:
        waived = [case for case in cases if case.target == change.target and case.waived]
        excused = [case for case in waived if not case.eval.known_failure]
        if excused and not change.accepted:
            advice = (
                "Look at the model, its provider, and the workflow's variables and packages. To accept the change, "
                "record the base branch again"
            )
            if comparison.lacks:
                advice = f"The cause may be that {comparison.lacks.cause}. {comparison.lacks.advice}. {advice}"
            cause = f"something outside the repository changed: {_outside_change_in_words(plan, change)}"
            problem = Problem(cause, advice)
            yield Violation(str(problem), keys_of(excused), headline=problem.headline)


def _outside_change_in_words(plan: Plan, change: OutsideChange) -> str:
    where = on_target(plan, change.target)
    return f"the live baseline{where} passes {change.fall:.0%} less than the stored record of the same commit"


def notes(plan: Plan, cases: Sequence[CaseResult], comparison: Comparison | None) -> Iterator[str]:
    """What a reviewer should know of the baseline, where no violation says it."""
    if comparison is None:
        return
    if flaw := comparison.flaw:
        if not plan.has_live_baseline:
            yield f"The stored baseline decides, since the live one excuses nothing: {flaw.cause}. {flaw.advice}."
        elif not any(case.failed and case.must_pass == "not_base" for case in cases):
            yield f"The baseline excuses nothing: {flaw.cause}. {flaw.advice}."
    if comparison.lacks and any(case.excused and not case.eval.known_failure for case in cases):
        yield f"The baseline may differ from the base branch: {comparison.lacks.cause}. {comparison.lacks.advice}."
    for change in comparison.outside_changes:
        if change.accepted:
            yield (
                f"Something outside the repository changed: {_outside_change_in_words(plan, change)}. "
                "A later record of the base branch agrees with it, so that change is accepted."
            )


def drifted(plan: Plan, comparison: Comparison | None, change: str) -> Iterator[Violation]:
    """The watched figures with this `change`."""
    if comparison is None:
        return
    for drift in comparison.drifts:
        if drift.watch and drift.change == change:
            yield Violation(drift_in_words(plan, drift))


def doubts(
    plan: Plan, cases: Sequence[CaseResult], comparison: Comparison | None, *, is_cut_short: bool
) -> Iterator[Violation]:
    """What is neither confirmed nor cleared. `cases` are those that no other violation names."""
    gate = plan.gate
    if comparison is None:
        return
    suspected: list[Violation] = []
    if gate.mode == "regression":
        # A failure is forgiven only on evidence.
        uncompared = [case for case in cases if case.failed and not case.waived]
        if uncompared:
            failed = f"{counted(len(uncompared), 'case')} failed{on_targets(plan, uncompared)}"
            yield Violation(f"{failed} before the baseline could be compared", keys_of(uncompared))
        if is_cut_short:  # being red or stopped, it spent no more trials on clearing them
            yield from _suspected_cases(plan, [case for case in cases if case.failed])
        else:
            suspected += _suspected_cases(plan, cases)
        suspected += _suspected_suites(plan, comparison)
    if gate.on_doubt == "inconclusive":
        for doubt in (*suspected, *drifted(plan, comparison, "undecided")):
            yield Violation(f"{doubt.reason}, and `on_doubt` is `inconclusive`", doubt.cases)


def _suspected_cases(plan: Plan, cases: Sequence[CaseResult]) -> Iterator[Violation]:
    suspected = [case for case in cases if case.waived and case.change == "undecided"]
    if suspected:
        reason = f"{counted(len(suspected), 'case')} may have got worse{on_targets(plan, suspected)}"
        yield Violation(reason, keys_of(suspected))


def _suspected_suites(plan: Plan, comparison: Comparison) -> Iterator[Violation]:
    for suite in comparison.suites:
        if suite.change == "undecided":
            yield Violation(f"{_suite_name(plan, suite)} may have got worse ({_suite_evidence(suite, comparison)})")


def why_passed(plan: Plan, cases: Sequence[CaseResult], comparison: Comparison, passed: str) -> str | None:
    """Of a run with doubts, or with failures that its baseline forgives. `passed` counts the other cases."""
    if plan.gate.mode != "regression":
        return None
    suspected = [*_suspected_cases(plan, cases), *_suspected_suites(plan, comparison)]
    if suspected:
        doubts_left = " and ".join(doubt.reason for doubt in suspected)
        doubts_left += _new_and_failing(cases)
        return f"no confirmed regression against {comparison.name}; {passed}, and {doubts_left}"
    excused = [case for case in cases if case.excused]
    if all(case.eval.known_failure for case in excused):
        return None
    verb = "does" if len(excused) == 1 else "do"
    failures = f"{counted(len(excused), 'failure')} {verb} not block"
    return f"no regression against {comparison.name}; {passed}, and {failures}{_new_and_failing(excused)}"


def _new_and_failing(cases: Sequence[CaseResult]) -> str:
    new = sum(case.failed and case.change == "new" and not case.eval.known_failure for case in cases)
    return f" ({new:,} new and failing)" if new else ""


def tally(case: CaseResult, comparison: Comparison | None) -> str:
    """Such as "passed 5 of 5 times on main, 0 of 12 times now"."""
    if comparison and (check := case.fallen_check):
        there = _times(check.baseline_passes, check.baseline_trials)
        here = _times(check.head_passes, check.head_trials)
        return f"passed one of its checks {there} on {comparison.name}, {here} now"
    here = _times(case.passes, case.trials)
    if comparison:
        before = comparison.baseline_cases.get(case.key)
        if before and before.trials:
            return f"passed {_times(before.passes, before.trials)} on {comparison.name}, {here} now"
    return f"passed {here}"


def _times(some: int, trials: int) -> str:
    return f"{some} of {counted(trials, 'time')}"


def fallen_suites(plan: Plan, comparison: Comparison) -> list[str]:
    return [_fall_in_words(plan, suite, comparison) for suite in comparison.suites if suite.change == "regressed"]


def _fall_in_words(plan: Plan, suite: SuiteChange, comparison: Comparison) -> str:
    return f"{_suite_name(plan, suite)} got worse: {_suite_evidence(suite, comparison)}"


def _suite_name(plan: Plan, suite: SuiteChange) -> str:
    return f"the suite{on_target(plan, suite.target)}"


def _suite_evidence(suite: SuiteChange, comparison: Comparison) -> str:
    """The counts of the test that decided."""
    if suite.shown_by_pairs:
        worse, better = counted(suite.lost_in_all, "time"), counted(suite.gained_in_all, "time")
        return f"asked the same as {comparison.name}, it did worse {worse} and better {better}"
    before, now = suite.trials_passed
    return f"{percent(before)} of trials passed on {comparison.name}, {percent(now)} now"


def drift_in_words(plan: Plan, drift: Drift) -> str:
    name = f"`{clip(drift.figure, 80)}`{on_target(plan, drift.target)}"
    if drift.change == "unsettled":
        return f"{name} is watched, and too few trials gave it a value on both sides"
    if drift.baseline is None or drift.head is None:
        return f"{name} is watched, but no case has a value on the baseline to compare with"

    moved = f"from {amount(drift.figure, drift.baseline)} to {amount(drift.figure, drift.head)}"
    if drift.figure in MEASURES:
        moved += " per trial"
    how_far = "from none"
    if drift.baseline > 0:
        how_far = f"{drift.head / drift.baseline - 1:+,.0%}".replace("-", "−")
    if drift.watch:
        how_far += f", where {drift.watch.allowed} is allowed"
    verb = "got" if drift.change == "regressed" else "may have got"
    return f"{name} {verb} worse: {moved} ({how_far})"


def amount(figure: str, value: float) -> str:
    if figure == "total_cost_usd":
        return dollars(value)
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    if figure == LATENCY:
        return f"{number} s"
    return number


def on_target(plan: Plan, target: str) -> str:
    """Such as " on `staging`"; empty for a run with one target."""
    if len(plan.targets) > 1:
        return f" on `{target}`"
    return ""


def names_of(plan: Plan, cases: Sequence[CaseResult]) -> str:
    names = ", ".join(f"`{clip(case.id, 120)}`{on_target(plan, case.target)}" for case in cases[:MOST_NAMED])
    if len(cases) > MOST_NAMED:
        return f"{names} and {len(cases) - MOST_NAMED} more"
    return names


def naming(plan: Plan, reason: str, cases: Sequence[CaseResult]) -> Violation:
    """A violation whose reason ends in the names of its first cases."""
    return Violation(f"{reason}: {names_of(plan, cases)}", keys_of(cases), named=keys_of(cases[:MOST_NAMED]))
