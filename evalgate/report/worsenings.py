"""What got worse apart from passes and failures, with the cases that show it."""

from collections.abc import Iterator
from typing import NamedTuple

from evalgate.base.manifest import Manifest
from evalgate.base.text import clip, counted
from evalgate.gate.comparison_rules import MOST_NAMED, amount, drift_in_words, names_of, on_target
from evalgate.gate.decision import CaseResult, Drift, ThresholdResult
from evalgate.gate.drift import LATENCY
from evalgate.gate.thresholds import shortfall
from evalgate.report.changes import LATENCY_CAVEAT
from evalgate.report.report import Report


class Worsening(NamedTuple):
    text: str
    named: list[str]  # the ids of the cases that the text spells out


def worsenings_of(report: Report) -> list[Worsening]:
    return [*_missed_thresholds(report), *_drifts(report), *_further_failed_checks(report)]


def _missed_thresholds(report: Report) -> Iterator[Worsening]:
    """Names the cases behind each, since a soft check can miss a threshold while every case passes."""
    for result in report.decision.thresholds:
        if result.holds is not False:
            continue
        worst = _worst_scores(report, result)
        if worst:
            names = ", ".join(f"`{clip(case_id, 80)}` ({score:.3g})" for case_id, score in worst.items())
            text = f"`{result.threshold.metric}`{on_target(report.manifest.plan, result.target)} was worst in {names}."
            yield Worsening(text, named=list(worst))


def _worst_scores(report: Report, result: ThresholdResult) -> dict[str, float]:
    """By case id, the few scores that are furthest from meeting the threshold."""
    scores = []
    for case in report.decision.cases:
        score = shortfall(case, result)
        if score is not None:
            scores.append((case.id, score))
    scores.sort(key=lambda pair: -abs(pair[1] - result.threshold.bound))
    return dict(scores[:MOST_NAMED])


def _drifts(report: Report) -> Iterator[Worsening]:
    comparison = report.decision.comparison
    if comparison is None or not report.decision.counts.graded:
        return
    for drift in comparison.drifts:
        if drift.change in ("regressed", "undecided"):
            named = [case_id for case_id, _, _ in drift.moved_most]
            yield Worsening(" ".join(_drift_sentences(report.manifest, drift)), named)


def _drift_sentences(manifest: Manifest, drift: Drift) -> Iterator[str]:
    if drift.watch and drift.change == "regressed":  # the verdict's reasons tell of it
        subject = f"`{clip(drift.figure, 80)}`"
    else:
        subject = "It"
        yield f"{drift_in_words(manifest.plan, drift)}."
    if not drift.watch:
        yield "It is not in `gate.watch`, so that alone does not block."
    if drift.change == "undecided" and drift.cases:
        yield "More cases or repeats would tell."

    moves = []
    for case_id, before, now in drift.moved_most:
        moves.append(f"`{clip(case_id, 80)}` ({amount(drift, before)} to {amount(drift, now)})")
    if moves:
        yield f"{subject} moved most in {', '.join(moves)}."

    baseline = manifest.plan.baseline
    if drift.figure == LATENCY and drift.cases and baseline and baseline.kind == "stored":
        yield LATENCY_CAVEAT


def _further_failed_checks(report: Report) -> Iterator[Worsening]:
    """The gate compares whole cases, so it forgives one that now fails in a further way."""
    comparison = report.decision.comparison
    if comparison is None:
        return
    worse = []
    for case in report.decision.cases:
        before = comparison.baseline_cases.get(case.key)
        if case.excused and case.waived and before and _fails_a_further_check(case, before):
            worse.append(case)
    if worse:
        failed = f"{counted(len(worse), 'case')} that failed on {comparison.name} too"
        names = names_of(report.manifest.plan, worse)
        text = f"In {failed}, a check that passed there now fails. That does not block: {names}."
        yield Worsening(text, named=[case.id for case in worse[:MOST_NAMED]])


def _fails_a_further_check(case: CaseResult, before: CaseResult) -> bool:
    if before.passes:
        return False
    return bool(_checks_that_always_scored(0, case) & _checks_that_always_scored(1, before))


def _checks_that_always_scored(wanted: float, case: CaseResult) -> set[tuple[int, str]]:
    """In every graded trial. An attempt's summary has no ids of checks, so each is known by its place and name."""
    checks_by_trial = []
    for attempt in case.planned:
        if attempt.graded:
            scores = enumerate(attempt.scores)
            checks_by_trial.append({(place, name) for place, (name, score) in scores if score == wanted})
    if not checks_by_trial:
        return set()
    return set.intersection(*checks_by_trial)
