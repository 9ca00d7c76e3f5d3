"""What the gate decided. Outputs show it, and never work any of it out again."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from evalgate.base.frozen import frozen
from evalgate.base.manifest import Flaw, PlannedEval, Threshold, Watch
from evalgate.base.records import Change, Disposition, Verdict
from evalgate.gate.evidence import AttemptSummary, CaseKey
from evalgate.gate.exact import Table

# Why no baseline can excuse a case.
MustPass = Literal["no_baseline", "new", "changed", "ungraded", "thin", "not_base"]


@frozen(slots=True)
class CaseResult:
    id: str
    target: str
    eval: PlannedEval
    disposition: Disposition  # over the planned trials, unless an extra one that failed is held against it
    trials: int  # graded ones, extra trials included
    passes: int
    planned: tuple[AttemptSummary, ...]  # the deciding attempts of the planned trials that ran
    change: Change | None = None
    must_pass: MustPass | None = None  # set only in regression mode
    waived: bool = False  # its failure, by a baseline, a baseline run or `known_failure`; a floor still counts it
    blocks: bool = False  # it failed, and a violation names it
    unsettled: bool = False  # the trials that could clear it went ungraded
    edited: bool = False  # a stored run has it, defined otherwise
    cause: str | None = None  # why it counts as ungraded, where no attempt says so
    broke_ban: bool = False  # on a tool, which the baseline never broke
    fallen_check: Table | None = None  # the trials of the check that regressed, where the case's own do not show it
    shown: AttemptSummary | None = None  # the failed trial that stands for it, which may be an extra one

    @property
    def key(self) -> CaseKey:
        return self.id, self.target

    @property
    def failed(self) -> bool:
        return self.disposition == "behavior_failure"

    @property
    def graded(self) -> bool:
        return self.disposition in ("passed", "behavior_failure")

    @property
    def excused(self) -> bool:
        """Whether it failed without blocking. A failure that is waived still blocks if a floor counts it."""
        return self.failed and not self.blocks

    @property
    def description(self) -> str | None:
        """That of its dataset's row."""
        row = self.eval.rows.get(self.id)
        return row.description if row else None

    @property
    def flaky(self) -> bool:
        return 0 < self.passes < self.trials

    @property
    def not_applicable(self) -> list[str]:
        """The checks that an evaluator skipped, in any planned trial."""
        return list(dict.fromkeys(name for entry in self.planned for name in entry.not_applicable))

    @property
    def incomplete(self) -> bool:
        """Whether a planned trial lacks any of its results, even if another one failed."""
        return len(self.planned) < self.eval.repeats or any(entry.fault for entry in self.planned)

    @property
    def representative_attempt(self) -> AttemptSummary | None:
        """The attempt that best explains the disposition; None if the case never ran."""
        if self.shown:
            return self.shown
        alike = [entry for entry in self.planned if entry.disposition == self.disposition]
        return max(alike, key=lambda entry: entry.soft_misses, default=None)


@frozen
class Violation:
    """One way in which a run does not meet its gate. Any keeps it from passing."""

    reason: str
    cases: tuple[CaseKey, ...] = ()  # those that it holds against the run
    named: tuple[CaseKey, ...] = ()  # those that `reason` spells out
    headline: str | None = None  # the start of a `reason` that goes on with detail or advice


def keys_of(cases: Iterable[CaseResult]) -> tuple[CaseKey, ...]:
    return tuple(case.key for case in cases)


@frozen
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


@frozen
class Metrics:
    """Measured over the planned trials that were graded. Null is unmeasured."""

    scores: dict[str, float]
    latency_p50_s: float | None
    latency_p95_s: float | None
    avg_latency_seconds: float | None
    total_tokens: float | None
    total_cost_usd: float | None


@frozen
class EvalResult:
    eval: PlannedEval
    target: str
    counts: Counts
    metrics: Metrics
    excused: int = 0  # of its failures
    cost_per_trial: float | None = None


@frozen
class TagResult:
    tag: str
    target: str
    counts: Counts
    floor: float | None

    @property
    def is_below_floor(self) -> bool:
        return self.counts.pass_rate is not None and self.counts.pass_rate < (self.floor or 0)


@frozen
class ThresholdResult:
    threshold: Threshold
    target: str
    value: float | None
    holds: bool | None  # None: unmeasured


@frozen
class Delta:
    """One figure on both sides, over the cases that both graded."""

    name: str  # "pass_rate", "latency_s", "total_tokens", "cost_usd" or a score's name
    baseline: float
    head: float
    interval: tuple[float, float] | None  # for head - baseline; None if the sample is too small for one
    cases: int = 0


@frozen
class SuiteChange:
    """All the cases of one target, taken together."""

    target: str
    change: Literal["regressed", "undecided", "unchanged"]
    lost: int  # cases whose first trial passed on the baseline and failed here
    gained: int
    p_value: float  # exact and one-sided, of the planned trials; it is shown, and never gates
    lost_in_all: int  # as `lost`, over every pair of trials that a live baseline took part in
    gained_in_all: int
    trials_passed: tuple[float, float]  # the share in the whole rounds, on the baseline and here
    shown_by_pairs: bool  # the fall shows in `lost_in_all` and `gained_in_all`, and not in `trials_passed`


@frozen
class Drift:
    """A score, or the tokens, cost or latency of one trial, on one target, over the cases that both sides measured."""

    figure: str
    target: str
    watch: Watch | None
    # `undecided`: it is worse than allowed, and may be chance. `unsettled`: trials that were lost might confirm that.
    change: Literal["regressed", "undecided", "unsettled", "unchanged"]
    cases: int = 0
    baseline: float | None = None
    head: float | None = None
    # Each one's id, and its mean on the baseline and here. Those that moved furthest come first.
    worse_cases: tuple[tuple[str, float, float], ...] = ()


@frozen
class SuiteEdits:
    """How the suite differs from the base branch's. It is shown, and never gates."""

    removed: tuple[str, ...] = ()
    edited: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # newly
    rules: tuple[str, ...] = ()  # a sentence for each that is looser
    judges: tuple[str, ...] = ()  # and for each that is another
    files: tuple[str, ...] = ()  # that the pull request touches, where no stored run can tell more

    def __bool__(self) -> bool:
        return any(vars(self).values())


@frozen
class OutsideChange:
    """A live baseline that is confirmed to do worse than the stored record of its own commit."""

    target: str
    fall: float  # as a share of the record's pass rate
    accepted: bool  # by a later record that agrees with it


@frozen
class Comparison:
    baseline_cases: dict[CaseKey, CaseResult]
    deltas: tuple[Delta, ...]
    removed: tuple[str, ...]  # the ids of cases that only the baseline has
    name: str = "the baseline"  # its branch, if known: "5 of 5 on main"
    suites: tuple[SuiteChange, ...] = ()
    rules_out: float | None = None  # the largest fall of a target's pass rate that the trials leave possible
    fell_together: tuple[CaseKey, ...] = ()  # confirmed as a group, though none is by itself
    cannot_run: frozenset[CaseKey] = frozenset()  # in their last five attempts here, though they run on the baseline
    drifts: tuple[Drift, ...] = ()  # of the watched figures, and of others whose worsening is confirmed
    called: bool = True  # false: nothing failed, so a live baseline was left alone
    thin: int = 0  # cases with too few stored trials for the false-alarm bound
    extra_trials: int = 0
    budget: int = 0
    flaw: Flaw | None = None  # why the live baseline was set aside
    lacks: Flaw | None = None  # what a live baseline that decides does not have
    outside_changes: tuple[OutsideChange, ...] = ()

    @property
    def lost(self) -> int:
        return sum(suite.lost for suite in self.suites)

    @property
    def gained(self) -> int:
        return sum(suite.gained for suite in self.suites)


@frozen
class Reliability:
    """What repeats show, over the graded cases. Extra trials are left out, since only failures get them."""

    repeats: int | None  # k; None if evals differ in it
    pass_all: float  # pass^k: the share of cases that passed every trial
    pass_one: float  # the mean share of a case's trials that passed
    flaky: int


@frozen
class Decision:
    verdict: Verdict
    violations: tuple[Violation, ...]  # the weightiest first; none if it passed
    reasons: tuple[str, ...]  # theirs, or else why it passed
    counts: Counts
    cases: tuple[CaseResult, ...]
    evals: tuple[EvalResult, ...]
    metrics: Metrics
    thresholds: tuple[ThresholdResult, ...]
    comparison: Comparison | None = None
    reliability: Reliability | None = None  # None without repeats
    complete: bool = True  # false: it would be inconclusive, had nothing failed
    notes: tuple[str, ...] = ()  # what the replies give reason to doubt
    edits: SuiteEdits = SuiteEdits()
    tags: tuple[TagResult, ...] = ()

    @cached_property
    def held_against(self) -> frozenset[CaseKey]:
        """The cases that keep it from passing, by a failure or for want of a result."""
        return frozenset(key for violation in self.violations for key in violation.cases)
