"""What got worse apart from passes and failures, with the cases that show it."""

from collections.abc import Iterator

from evalgate.base.text import clip, counted, joined
from evalgate.gate.changes import amount, drift_in_words, names_of
from evalgate.gate.decision import CaseResult
from evalgate.gate.drift import LATENCY
from evalgate.gate.thresholds import shortfall
from evalgate.report.changes import WEATHER
from evalgate.report.report import Report

_MOST_NAMED = 3


def worsenings(report: Report) -> list[str]:
    return [*_behind_thresholds(report), *_drifts(report), *_further_checks(report)]


def _behind_thresholds(report: Report) -> Iterator[str]:
    """A soft check can miss a threshold while every case passes."""
    for result in (each for each in report.decision.thresholds if each.holds is False):
        short = [(score, case) for case in report.decision.cases if (score := shortfall(case, result)) is not None]
        worst = sorted(short, key=lambda pair: -abs(pair[0] - result.threshold.bound))[:_MOST_NAMED]
        if named := ", ".join(f"`{clip(case.id, 80)}` ({score:.3g})" for score, case in worst):
            where = f" on `{result.target}`" if len(report.manifest.targets) > 1 else ""
            yield f"`{result.threshold.metric}`{where} was worst in {named}."


def _drifts(report: Report) -> Iterator[str]:
    """The verdict's reasons tell of a watched figure that blocks."""
    manifest, comparison = report.manifest, report.decision.comparison
    for drift in comparison.drifts if comparison and report.decision.counts.graded else ():
        if drift.change in ("unsettled", "unchanged"):
            continue
        blocks = drift.watch and drift.change == "regressed"
        named = (
            f"`{clip(case, 80)}` ({amount(drift, before)} to {amount(drift, here)})"
            for case, before, here in drift.moved_most
        )
        is_dated = drift.figure == LATENCY and drift.cases and manifest.baseline and manifest.baseline.kind == "stored"
        yield joined(
            " ",
            None if blocks else f"{drift_in_words(manifest, drift)}.",
            None if drift.watch else "It is not in `gate.watch`, so that alone does not block.",
            "More cases or repeats would tell." if drift.change == "undecided" and drift.cases else None,
            f"{f'`{clip(drift.figure, 80)}`' if blocks else 'It'} moved most in {', '.join(named)}."
            if drift.moved_most
            else None,
            WEATHER if is_dated else None,
        )


def _further_checks(report: Report) -> Iterator[str]:
    """The gate compares whole cases, so it excuses one that now fails in a further way."""
    if comparison := report.decision.comparison:
        excused = (case for case in report.decision.cases if case.excused and case.key in comparison.baseline_cases)
        worse = [case for case in excused if _fails_further(case, comparison.baseline_cases[case.key])]
        if worse:
            names = names_of(report.manifest, worse)
            failed = f"{counted(len(worse), 'case')} that failed on {comparison.name} too"
            yield f"In {failed}, a check that passed there now fails. That does not block: {names}."


def _fails_further(case: CaseResult, before: CaseResult) -> bool:
    return not before.passes and not _checks_that_scored(0, case).isdisjoint(_checks_that_scored(1, before))


def _checks_that_scored(wanted: float, case: CaseResult) -> set[tuple[int, str]]:
    """In every trial. A check is known by its place and its name."""
    trials = [entry.scores for entry in case.planned if entry.graded]
    found = [{(at, name) for at, (name, score) in enumerate(scores) if score == wanted} for scores in trials]
    return set.intersection(*found) if found else set()
