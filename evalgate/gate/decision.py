"""What the gate decided. Outputs show it, and never work any of it out again."""

from dataclasses import dataclass

from evalgate.gate.evidence import CaseKey, Try
from evalgate.model import Change, Disposition, PlannedEval, Threshold, Verdict


@dataclass(frozen=True, slots=True)
class CaseResult:
    id: str
    target: str
    eval: PlannedEval
    disposition: Disposition  # over the planned trials
    trials: int  # graded ones, extra trials included
    passes: int
    planned: tuple[Try, ...]  # the deciding tries of the planned trials that ran
    change: Change | None = None

    @property
    def key(self) -> CaseKey:
        return self.id, self.target

    @property
    def flaky(self) -> bool:
        return 0 < self.passes < self.trials

    @property
    def telling(self) -> Try | None:
        """The try that best explains the disposition; null if the case never ran."""
        alike = [entry for entry in self.planned if entry.disposition == self.disposition]
        return max(alike, key=lambda entry: entry.soft_misses, default=None)


@dataclass(frozen=True)
class Counts:
    passed: int = 0
    behavior_failure: int = 0
    infrastructure_failure: int = 0
    skipped: int = 0

    @property
    def graded(self) -> int:
        return self.passed + self.behavior_failure

    @property
    def planned(self) -> int:
        return self.graded + self.infrastructure_failure + self.skipped

    @property
    def pass_rate(self) -> float | None:
        return self.passed / self.graded if self.graded else None


@dataclass(frozen=True)
class Metrics:
    """Measured over the planned trials that were graded. Null is unmeasured."""

    scores: dict[str, float]
    latency_p50_s: float | None
    latency_p95_s: float | None
    avg_latency_seconds: float | None
    total_tokens: float | None
    total_cost_usd: float | None


@dataclass(frozen=True)
class EvalResult:
    eval: PlannedEval
    target: str
    counts: Counts
    metrics: Metrics


@dataclass(frozen=True)
class ThresholdResult:
    threshold: Threshold
    target: str
    value: float | None
    holds: bool | None  # null: unmeasured


@dataclass(frozen=True)
class Shift:
    """One figure on both sides, over the cases that both graded."""

    name: str  # "pass_rate", "latency_s", "cost_usd" or a score's name
    baseline: float
    head: float
    interval: tuple[float, float] | None  # for head - baseline; null if the sample is too small for one


@dataclass(frozen=True)
class Comparison:
    baseline_cases: dict[CaseKey, CaseResult]
    shifts: tuple[Shift, ...]
    removed: tuple[str, ...]  # the ids of cases that only the baseline has


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    reasons: tuple[str, ...]  # the weightiest first
    counts: Counts
    cases: tuple[CaseResult, ...]
    evals: tuple[EvalResult, ...]
    metrics: Metrics
    thresholds: tuple[ThresholdResult, ...]
    comparison: Comparison | None = None
