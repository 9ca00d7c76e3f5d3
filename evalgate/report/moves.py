"""How far each case's score, tokens, cost or latency moved, where that figure got worse or missed its threshold."""

from collections.abc import Iterable
from typing import NamedTuple

from evalgate.gate.comparison_rules import amount
from evalgate.gate.decision import Decision, ThresholdResult
from evalgate.gate.drift import value_in
from evalgate.gate.evidence import AttemptSummary, CaseKey
from evalgate.gate.thresholds import shortfall


class Move(NamedTuple):
    figure: str
    start: float  # the case's mean on the baseline, or the threshold that it missed
    now: float
    comparator: str | None  # of that threshold
    is_gated: bool  # by a threshold or by `gate.watch`

    @property
    def in_words(self) -> str:
        now = amount(self.figure, self.now)
        if self.comparator:
            return f"{self.figure} {now}, must be {self.comparator} {self.start:g}"
        return f"{self.figure} {amount(self.figure, self.start)} → {now}"

    def furthest(self, trials: Iterable[AttemptSummary]) -> AttemptSummary | None:
        """The trial that went furthest the way that the case did."""
        direction = 1 if self.now > self.start else -1
        values = []
        for attempt in trials:
            value = value_in(attempt, self.figure)
            if attempt.graded and value is not None:
                values.append((direction * value, attempt))
        if not values:
            return None
        return max(values, key=lambda pair: pair[0])[1]


def moves_of(decision: Decision) -> dict[CaseKey, list[Move]]:
    """In order: by the weightiest figure in which a case moved, and then by how far."""
    moves: dict[CaseKey, list[Move]] = {}
    for result in decision.thresholds:
        threshold = result.threshold
        for case_id, score in scores_short_of(decision, result):
            move = Move(threshold.metric, threshold.bound, score, threshold.comparator, is_gated=True)
            moves.setdefault((case_id, result.target), []).append(move)

    drifts = decision.comparison.drifts if decision.comparison else ()
    for drift in sorted(drifts, key=lambda drift: (drift.watch is None, drift.change != "regressed")):
        for case_id, before, now in drift.worse_cases:
            move = Move(drift.figure, before, now, comparator=None, is_gated=drift.watch is not None)
            moves.setdefault((case_id, drift.target), []).append(move)
    return moves


def scores_short_of(decision: Decision, result: ThresholdResult) -> list[tuple[str, float]]:
    """The id and score of each case behind a missed threshold, the furthest from it first."""
    if result.holds is not False:
        return []
    scores = []
    for case in decision.cases:
        score = shortfall(case, result)
        if score is not None:
            scores.append((case.id, score))
    return sorted(scores, key=lambda pair: -abs(pair[1] - result.threshold.bound))
