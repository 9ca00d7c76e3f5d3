"""What got worse apart from passes and failures, with the cases that show it."""

from collections.abc import Iterator
from typing import NamedTuple

from evalgate.base.manifest import Manifest
from evalgate.base.text import clip, joined
from evalgate.gate.comparison_rules import MOST_NAMED, amount, drift_in_words, on_target
from evalgate.gate.decision import Drift
from evalgate.gate.drift import LATENCY
from evalgate.report.changes import LATENCY_CAVEAT
from evalgate.report.moves import scores_short_of
from evalgate.report.report import Report


class Worsening(NamedTuple):
    text: str
    named: list[str]  # the ids of the cases that the text spells out
    brief: str  # without them


def worsenings_of(report: Report) -> list[Worsening]:
    return [*_missed_thresholds(report), *_drifts(report)]


def _missed_thresholds(report: Report) -> Iterator[Worsening]:
    """Names the cases behind each, since a soft check can miss a threshold while every case passes."""
    for result in report.decision.thresholds:
        scores = scores_short_of(report.decision, result)
        if not scores:
            continue
        worst = dict(scores[:MOST_NAMED])
        names = ", ".join(f"`{clip(case_id, 80)}` ({score:.3g})" for case_id, score in worst.items())
        text = f"`{result.threshold.metric}`{on_target(report.manifest.plan, result.target)} was worst in {names}."
        text = joined(" ", text, _the_rest(len(scores), "fell short"))
        yield Worsening(text, named=list(worst), brief=text)


def _the_rest(cases: int, verb: str) -> str | None:
    if cases <= MOST_NAMED:
        return None
    return f"In all, {cases:,} cases {verb}."


def _drifts(report: Report) -> Iterator[Worsening]:
    comparison = report.decision.comparison
    if comparison is None or not report.decision.counts.graded:
        return
    for drift in comparison.drifts:
        if drift.change in ("regressed", "undecided"):
            named = [case_id for case_id, _, _ in drift.worse_cases[:MOST_NAMED]]
            text = " ".join(_drift_sentences(report.manifest, drift))
            yield Worsening(text, named, brief=f"{drift_in_words(report.manifest.plan, drift)}.")


def _drift_sentences(manifest: Manifest, drift: Drift) -> Iterator[str]:
    if drift.watch and drift.change == "regressed":  # the verdict's reasons tell of it
        subject = f"`{clip(drift.figure, 80)}`{on_target(manifest.plan, drift.target)}"
    else:
        subject = "It"
        yield f"{drift_in_words(manifest.plan, drift)}."
    if not drift.watch:
        yield "It is not in `gate.watch`, so that alone does not block."
    if drift.change == "undecided" and drift.cases:
        yield "More cases or repeats would tell."

    moves = []
    for case_id, before, now in drift.worse_cases[:MOST_NAMED]:
        moves.append(f"`{clip(case_id, 80)}` ({amount(drift.figure, before)} to {amount(drift.figure, now)})")
    if moves:
        yield f"{subject} moved most in {', '.join(moves)}."
    if rest := _the_rest(len(drift.worse_cases), "got worse"):
        yield rest

    baseline = manifest.plan.baseline
    if drift.figure == LATENCY and drift.cases and baseline and baseline.kind == "stored":
        yield LATENCY_CAVEAT
