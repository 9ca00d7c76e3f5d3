"""The manifest of a run: `manifest.json`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import Field

from evalgate.base import limits
from evalgate.base.frozen import frozen
from evalgate.base.records import JudgeInfo, Record, TargetInfo

MANIFEST_FORMAT = "evalgate/manifest/v1"
JUDGED_BY_ANOTHER = "judged:"  # before a case's digest, in a stored run's plan
Comparator = Literal[">=", ">", "<=", "<", "=="]


class RowTraits(Record):
    """What a dataset's row says of its case, beyond what the eval does."""

    tags: tuple[str, ...] = ()
    critical: bool = False
    description: str | None = None
    known_failure: str | None = None


class FileKeys(Record):
    """Digests that tell a case with files, whose id may come from its row and so change with any edit."""

    contents: str  # of its messages, and of its files' contents
    names: str  # of its messages, and of its files' names
    rest: str  # of its row without its files


class PlannedEval(Record):
    id: str
    description: str | None = None
    tags: tuple[str, ...] = ()
    critical: bool = False
    unloadable: bool = False  # stands for cases that could not be loaded, so no rate excuses it
    file: str
    line: int
    targets: tuple[str, ...]
    repeats: int = Field(ge=1, le=limits.REPEATS)
    min_passes: int | None = None  # of its repeats; null: all
    known_failure: str | None = None  # the reason
    runs_whole: bool = False  # each extra trial is a run of all its cases, so there are few
    scores: tuple[str, ...] = ()  # the names of those that are known before it runs
    cases: dict[str, str]  # case id -> digest of its definition
    rows: dict[str, RowTraits] = Field(default_factory=dict)  # by case id
    file_keys: dict[str, FileKeys] = Field(default_factory=dict)  # by case id

    def for_case(self, case: str) -> "PlannedEval":
        """With what its row adds to the tags, `critical` and `known_failure`."""
        row = self.rows.get(case)
        if row is None:
            return self
        traits = {
            "tags": (*self.tags, *row.tags),
            "critical": self.critical or row.critical,
            "known_failure": self.known_failure or row.known_failure,
        }
        return self.model_copy(update=traits)


class Threshold(Record):
    metric: str
    comparator: Comparator
    bound: float

    def is_met_by(self, value: float) -> bool:
        # A mean of 0.1s must meet ">=0.1", whatever floating point makes of the sum.
        if math.isclose(value, self.bound, rel_tol=1e-9):
            return "=" in self.comparator
        if value > self.bound:
            return ">" in self.comparator
        return "<" in self.comparator


class Watch(Record):
    """How far a figure's mean may worsen against the baseline's."""

    figure: str
    tolerance: float
    relative: bool = True  # a share of the baseline's mean; otherwise in the figure's own unit

    @property
    def allowed(self) -> str:
        if self.relative:
            return f"{self.tolerance * 100:g}%"
        return f"{self.tolerance:g}"


class GateRules(Record):
    mode: Literal["all", "regression"] = "all"
    min_pass_rate: float | None = None
    max_infrastructure_rate: float = 0
    max_skip_rate: float = 0.5
    thresholds: tuple[Threshold, ...] = ()
    strict: bool = False
    false_alarm: float = 0.05
    max_extra_trials: int | None = None
    on_doubt: Literal["pass", "inconclusive"] = "pass"
    watch: tuple[Watch, ...] = ()
    by_tag: dict[str, float] = Field(default_factory=dict)
    min_kappa: float | None = None

    @property
    def averaged_figures(self) -> set[str]:
        """Those whose mean a threshold or a watch bounds."""
        return {threshold.metric for threshold in self.thresholds} | {watch.figure for watch in self.watch}


class Origin(Record):
    """Where a run comes from. On a laptop only the commit may be known."""

    commit: str | None = None
    uncommitted: bool = False  # a run that may become a baseline had changes beyond that commit
    repository: str | None = None
    pull_request: int | None = None
    branch: str | None = None
    run_url: str | None = None
    run_attempt: int | None = None


class Selection(Record):
    filter: str | None = None  # several stand on a line each
    tags: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    failed: bool = False  # only the cases that did not pass last time

    @property
    def label(self) -> str | None:
        """Such as "tag smoke"; None for the whole suite."""
        named = {"target": self.targets, "tag": self.tags, "filter": self.filters}
        parts = [f"{kind} {', '.join(names)}" for kind, names in named.items() if names]
        if self.failed:
            parts.append("last failures")
        return "; ".join(parts) or None

    @property
    def filters(self) -> list[str]:
        return self.filter.split("\n") if self.filter else []


class Shard(Record):
    index: int  # counted from 1
    count: int

    def holds(self, position: int) -> bool:
        """Cases are dealt like cards, from position 0 of the plan, so that each shard gets its share of every eval."""
        return position % self.count == self.index - 1


class Stop(Record):
    """Why a run did not start, or ended before its plan did."""

    verdict: Literal["invalid", "inconclusive"]
    message: str
    headline: str | None = None  # the start of `message`: the place and cause of its first problem
    cancelled: bool = False  # by a signal, so only seconds are left


class Link(Record):
    label: str
    url: str


class Lineage(Record):
    """Where a dataset's rows came from and, for Foundry, how they got there."""

    source: str
    sha256: str
    rows: int
    mode: Literal["local", "table", "inline", "foundry"] = "local"
    name: str | None = None
    version: str | None = None
    id: str | None = None
    fallback_reason: str | None = None


class RemoteRun(Record):
    """A paid run on a server, noted as soon as it exists so that `--resume` can pick it up."""

    key: str  # the digest of what it was asked to do
    eval_id: str
    run_id: str | None = None


class TrendPoint(Record):
    """One earlier run of the base branch."""

    commit: str | None
    started_at: str
    pass_rate: float | None
    latency_p50_s: float | None = None
    cost_usd: float | None = None


class BaselineInfo(Record):
    """What a run is compared with. Its records stand beside the run's own, with `side: baseline`."""

    kind: Literal["live", "stored"]
    targets: tuple[TargetInfo, ...]
    origin: Origin = Field(default_factory=Origin)
    started_at: str | None = None
    # Only a stored one has these.
    evals: tuple[PlannedEval, ...] = ()
    gate: GateRules | None = None
    judges: dict[str, JudgeInfo] = Field(default_factory=dict)
    renamed: dict[str, str] = Field(default_factory=dict)  # id now -> id then, of the same case
    numbered: dict[str, str] = Field(default_factory=dict)  # id in `evals` -> id in its records, of JUnit's namesakes
    reused_ids: tuple[str, ...] = ()  # of cases that it lacks, though it has another case of that id

    def evals_by_ids_now(self) -> list[PlannedEval]:
        """Its evals, with each case under the id that the same case has now."""
        ids_now = {then: now for now, then in self.renamed.items()}
        taken = {*self.renamed, *self.reused_ids}
        evals = []
        for planned in self.evals:
            cases = {}
            for case, digest in planned.cases.items():
                if case in ids_now or case not in taken:
                    cases[ids_now.get(case, case)] = digest
            evals.append(planned.model_copy(update={"cases": cases}))
        return evals


class AdvisoryBaseline(BaselineInfo):
    """A stored run beside a live one. It says where to look, and whether the live one is the base branch."""

    outcomes: dict[str, dict[str, str]] = Field(default_factory=dict)  # by target and case, a letter for each trial
    same_commit: bool = False  # as the live one


class Flaw(Record):
    """A way in which a live baseline is not the base branch, or may not be."""

    cause: str
    advice: str


class LiveSide(Record):
    """What is known of a live baseline. Some of it is learnt only when it is first needed."""

    flaw: Flaw | None = None  # with one, it excuses nothing
    lacks: Flaw | None = None  # files or packages that the side under test has
    shares: Flaw | None = None  # something with the side under test, which the pull request may have changed
    is_under_test: bool = False  # its files are the very ones under test
    knows_base: bool = False  # it has the base branch's own settings and cases, and not this run's
    new: tuple[str, ...] = ()  # the cases that the base branch lacks
    edited: tuple[str, ...] = ()  # those that it is asked as the base branch defines them
    removed: tuple[str, ...] = ()  # those that only the base branch has
    unavailable: tuple[str, ...] = ()  # those that it cannot be asked
    looser_rules: tuple[str, ...] = ()  # sentences on the rules that let more pass here than on the base branch

    def with_cases_of(self, sides: Sequence["LiveSide"]) -> "LiveSide":
        """With the new, edited and unavailable cases of all these, in place of its own."""
        cases = {}
        for name in ("new", "edited", "unavailable"):
            cases[name] = tuple(dict.fromkeys(case for side in sides for case in getattr(side, name)))
        return self.model_copy(update=cases)


class Regraded(Record):
    """The run whose stored conversations were graded again."""

    folder: str
    commit: str | None = None
    started_at: str | None = None


class Agreement(Record):
    """An eval's verdicts on labelled replies, against the labels."""

    digest: str  # of all that it rests on: the labels, the checks, their code and the judge
    both_passed: int = 0
    both_failed: int = 0
    wrongly_passed: int = 0
    wrongly_failed: int = 0
    ungraded: int = 0


class Plan(Record):
    """What a run measures, against what and by which rules."""

    suite_digest: str = ""
    imports_digest: str | None = None  # of the team's modules that evals in Python import; null if unknown
    evals: tuple[PlannedEval, ...] = ()
    targets: tuple[TargetInfo, ...] = ()
    judges: dict[str, JudgeInfo] = Field(default_factory=dict)  # by grader
    gate: GateRules = Field(default_factory=GateRules)
    selection: Selection = Field(default_factory=Selection)
    shard: Shard | None = None
    private: bool = False
    is_baseline_run: bool = Field(False, alias="records_baseline")  # it is run to be stored as the baseline
    unaffected: bool = False  # only ignored files changed, so it has no evals
    regraded: Regraded | None = None  # it says nothing of the agent as it is now
    baseline: BaselineInfo | None = None
    advisory: AdvisoryBaseline | None = Field(None, alias="guide")
    later_record: AdvisoryBaseline | None = None  # the base branch's newest, where that is not the advisory one
    sent_to_baseline: tuple[str, ...] = ()  # the keys of this run's targets that a live baseline got too
    touched_files: tuple[str, ...] = ()  # the suite's files that the pull request changes, if no stored run tells more

    @property
    def stored_run(self) -> BaselineInfo | None:
        """The stored baseline, whether or not it decides."""
        if self.baseline and self.baseline.kind == "stored":
            return self.baseline
        return self.advisory

    @property
    def has_live_baseline(self) -> bool:
        return self.baseline is not None and self.baseline.kind == "live"

    @property
    def case_count(self) -> int:
        """A case counts once for each of its targets."""
        return sum(len(planned.cases) * len(planned.targets) for planned in self.evals)


class Execution(Record):
    """How the run went, apart from its attempts."""

    version: str  # of evalgate
    rules_version: int = 2  # part of the format; every run is judged by today's rules
    started_at: str
    duration_s: float | None = None
    merged_shards: int | None = None
    agreement: dict[str, Agreement] = Field(default_factory=dict)  # by eval
    datasets: tuple[Lineage, ...] = ()
    remote_runs: tuple[RemoteRun, ...] = ()
    uncommitted_files: dict[str, str] | None = None  # their digests at the start, if the agent is local code
    whole_suites: tuple[str, ...] = ()  # the external suites of which a resume may not run only the rest
    case_details: dict[str, str] = Field(default_factory=dict)  # by case id, a digest of what its own leaves out
    case_fingerprints: dict[str, str] = Field(default_factory=dict)  # by case id, what it is known by under another
    live_side: LiveSide | None = None
    stop: Stop | None = None
    records_digest: str | None = None  # null while the run lasts, and after a kill


class Presentation(Record):
    """What names a run, and what its outputs link to or say beside the results.

    None of it is taken from a fork's run, whereas its plan and its execution are taken whole.
    """

    name: str | None = None
    config: str
    origin: Origin = Field(default_factory=Origin)
    notes: tuple[str, ...] = ()  # warnings that a reviewer should see
    blind_spots: tuple[str, ...] = ()  # those of them that say what the checks cannot see
    links: tuple[Link, ...] = ()
    trend: tuple[TrendPoint, ...] = ()
    report_url: str | None = None
    comment_template: str | None = None  # the user's own, kept so that the comment can be drawn again
    template_digests: dict[str, str] = Field(default_factory=dict)


@frozen
class Manifest:
    """The file holds the fields of all three parts side by side."""

    plan: Plan
    execution: Execution
    presentation: Presentation

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Raises ValidationError."""
        return cls(Plan.model_validate(stored), Execution.model_validate(stored), Presentation.model_validate(stored))

    def to_json(self) -> dict[str, Any]:
        parts = self.presentation.model_dump() | self.execution.model_dump() | self.plan.model_dump()
        return {"schema": MANIFEST_FORMAT} | parts

    def with_plan(self, **changes: Any) -> Self:
        return replace(self, plan=self.plan.model_copy(update=changes))

    def with_execution(self, **changes: Any) -> Self:
        return replace(self, execution=self.execution.model_copy(update=changes))

    def with_presentation(self, **changes: Any) -> Self:
        return replace(self, presentation=self.presentation.model_copy(update=changes))

    def with_note(self, note: str) -> Self:
        return self.with_presentation(notes=(*self.presentation.notes, note))
