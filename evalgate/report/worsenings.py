"""What got worse apart from passes and failures, with the cases that show it."""

from collections.abc import Iterator
from typing import NamedTuple

from evalgate.base.manifest import Manifest
from evalgate.base.text import clip
from evalgate.gate.comparison_rules import MOST_NAMED, amount, drift_in_words, on_target
from evalgate.gate.decision import Drift, ThresholdResult
from evalgate.gate.drift import LATENCY
from evalgate.gate.thresholds import shortfall
from evalgate.report.changes import LATENCY_CAVEAT
from evalgate.report.report import Report


class Worsening(NamedTuple):
    text: str
    named: list[str]  # the ids of the cases that the text spells out


def worsenings_of(report: Report) -> list[Worsening]:
    return [*_missed_thresholds(report), *_drifts(report)]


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
