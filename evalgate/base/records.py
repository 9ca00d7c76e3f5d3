"""The stored records. Together they are the truth about a run; every output is drawn from them."""

import math
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from evalgate.base import limits

Disposition = Literal["passed", "behavior_failure", "infrastructure_failure", "skipped"]
Verdict = Literal["passed", "failed", "invalid", "inconclusive"]
Change = Literal["regressed", "improved", "unchanged", "undecided", "new"]
Side = Literal["head", "baseline"]
Comparator = Literal[">=", ">", "<=", "<", "=="]
FaultCategory = Literal[
    "connection",  # refused, reset, DNS or TLS
    "timeout",
    "throttled",
    "http_status",
    "protected",  # a login wall, or a redirect to another origin
    "error_event",  # the agent reported an error inside a 200
    "bad_reply",  # cut short, too large, or not of the protocol's shape
    "ungraded",  # the agent answered, but a check reached no result
    "eval_error",  # the eval's own code or data could not be used
]

# From 2 on, each target meets the rates by itself, a suite needs a passing case, and `not` turns a score round.
RULES_VERSION = 2
JUDGED_BY_ANOTHER = "judged:"  # before a case's digest, in a stored run's plan
EXIT_CODES: dict[Verdict, int] = {"passed": 0, "failed": 1, "invalid": 2, "inconclusive": 3}


class Record(BaseModel):
    # Building validators on first use keeps start-up short.
    model_config = ConfigDict(frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True)


class Usage(Record):
    """Token counts; unknown stays null. Cached tokens are part of input, reasoning tokens of output."""

    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None

    @property
    def total(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens


class ToolCall(Record):
    name: str
    arguments: Any = None
    arguments_unknown: bool = False  # they were not reported, or were cut off
    id: str | None = None
    result: Any = None
    approval: Literal["approved", "denied", "pending"] | None = None  # null: none was asked for


class Turn(Record):
    """One message to the agent and all that came back. `tool_calls` is null if the target cannot tell."""

    message: str
    reply: str = ""
    tool_calls: tuple[ToolCall, ...] | None = None
    context: Any = None
    tools: Any = None  # the definitions of the server's own tools, as far as it gave them
    cut_short: str | None = None  # why the model stopped early, such as "length"
    usage: Usage | None = None
    cost_usd: float | None = None
    latency_s: float | None = None
    model: str | None = None
    session: str | None = None
    trace_id: str | None = None
    inputs_digest: str | None = None  # of what was sent beside the message; empty for nothing, null if unknown
    redacted: bool = False  # a secret was masked in it, so it is not what the checks saw
    unanswered: bool = False  # the conversation broke off here; it holds the time, calls and usage that were seen
    raw_reply: str | None = None  # as it came, if `strip_thinking` changed it
    unmatched: tuple[str, ...] = ()  # the target's paths that found nothing in it, as "key: path"
    warnings: tuple[str, ...] = ()  # for the reviewer, in our own words


class CheckResult(Record):
    """One check on one try. `passed` is null if it could not be graded, and `reason` then says why."""

    kind: str
    name: str  # of the score that thresholds refer to
    turn: int  # counted from 0
    passed: bool | None
    applicable: bool = True  # false: the evaluator found nothing of its kind to grade
    pending: bool = False  # left for a batch, whose result the next try's record holds
    carried_over: bool = False  # from the try before, where its cost is counted
    soft: bool = False
    negated: bool | None = None  # null in the first release, which did not turn the score round with `not`
    score: float | None = None
    lower_is_better: bool = False  # of its score
    expected: str = ""
    expected_arguments: Any = None  # apart from `expected`, since no comment may show their values
    actual: str | None = None  # null: the whole reply, or with `whole_conversation` all replies
    whole_conversation: bool = False
    reason: str | None = None
    line: int | None = None
    usage: Usage | None = None  # the judge's, apart from the agent's
    cost_usd: float | None = None


class Fault(Record):
    """An infrastructure failure. `message` is our own words; `detail` is the other side's."""

    source: Literal["agent", "judge", "eval"] = Field(alias="class")
    category: FaultCategory
    retryable: bool
    message: str
    detail: str | None = None


class CaseInfo(Record):
    id: str
    eval: str
    digest: str  # of the case's definition: what is sent and what is checked


class TargetInfo(Record):
    name: str
    protocol: str
    location: str  # the host or agent version tested; never a credential
    digest: str  # of the configuration, without secrets
    url: str | None = None  # without credentials and query
    model: str | None = None
    latency_source: Literal["client", "foundry"] = "client"
    calls_agent: bool = True  # false: its answers already exist
    variables_digest: str | None = None  # of the masked values that are settings, not credentials; null if unknown


class JudgeInfo(Record):
    """A model that grades. Neither its credentials nor our own prompts are part of it."""

    model: str | None = None
    location: str = ""
    digest: str  # of the model and its settings


class Spent(Record):
    usage: Usage | None = None
    cost_usd: float | None = None


class Attempt(Record):
    """One try of one trial. A trial is decided by its last try."""

    format: Literal["evalgate/attempt/v1"] = Field("evalgate/attempt/v1", alias="schema")
    id: str = ""  # the store fills in both this and `digest`
    digest: str = ""
    case: CaseInfo
    target: TargetInfo
    side: Side = "head"
    trial: int = Field(1, ge=1, le=limits.TRIALS)
    try_number: int = Field(1, alias="try")
    regraded: bool = False  # its turns were stored before, and the agent was not called again
    judges: dict[str, JudgeInfo] = Field(default_factory=dict)  # by grader, of those that had a part in it
    reads_tools: bool = False  # its result rests on the tool calls that were reported
    started_at: str | None = None
    disposition: Disposition
    turns: tuple[Turn, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    fault: Fault | None = None
    skip_reason: str | None = None
    simulated_user: Spent | None = None


class RowTraits(Record):
    """What a dataset's row says of its case, beyond what the eval does."""

    tags: tuple[str, ...] = ()
    critical: bool = False
    description: str | None = None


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

    def for_case(self, case: str) -> "PlannedEval":
        if (own := self.rows.get(case)) is None:
            return self
        return self.model_copy(update={"tags": (*self.tags, *own.tags), "critical": self.critical or own.critical})


class Threshold(Record):
    metric: str
    comparator: Comparator
    bound: float

    def is_met_by(self, value: float) -> bool:
        # A mean of 0.1s must meet ">=0.1", whatever floating point makes of the sum.
        if math.isclose(value, self.bound, rel_tol=1e-9):
            return "=" in self.comparator
        return self.comparator[0] == (">" if value > self.bound else "<")


class Watch(Record):
    """How far a figure's mean may worsen against the baseline's."""

    figure: str
    tolerance: float
    relative: bool = True  # a share of the baseline's mean; otherwise in the figure's own unit

    @property
    def allowed(self) -> str:
        return f"{self.tolerance * 100:g}%" if self.relative else f"{self.tolerance:g}"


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


class Origin(Record):
    """Where a run comes from. On a laptop only the commit may be known."""

    commit: str | None = None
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
        """Such as "tag smoke"; null for the whole suite."""
        named = {"target": self.targets, "tag": self.tags, "filter": self.filters}
        parts = [f"{kind} {', '.join(names)}" for kind, names in named.items() if names]
        return "; ".join(parts + ["last failures"] * self.failed) or None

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
    renamed: dict[str, str] = Field(default_factory=dict)  # id now -> id then, of rows that send what they sent then


class Guide(BaselineInfo):
    """A stored run that decides nothing. It says where to look on a live baseline, and how the suite has changed."""

    outcomes: dict[str, dict[str, str]] = Field(default_factory=dict)  # by target and case, a letter for each trial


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


class Manifest(Record):
    format: Literal["evalgate/manifest/v1"] = Field("evalgate/manifest/v1", alias="schema")
    version: str
    name: str | None = None
    config: str
    origin: Origin = Field(default_factory=Origin)
    started_at: str
    duration_s: float | None = None
    selection: Selection = Field(default_factory=Selection)
    shard: Shard | None = None
    merged_shards: int | None = None
    records_baseline: bool = False
    regraded: Regraded | None = None  # it says nothing of the agent as it is now
    private: bool = False
    suite_digest: str = ""
    imports_digest: str | None = None  # of the team's modules that evals in Python import; null if unknown
    evals: tuple[PlannedEval, ...] = ()
    targets: tuple[TargetInfo, ...] = ()
    judges: dict[str, JudgeInfo] = Field(default_factory=dict)  # by grader; the first release named none
    gate: GateRules = Field(default_factory=GateRules)
    rules_version: int = 1  # a stored run keeps the rules that it ran under; see RULES_VERSION
    baseline: BaselineInfo | None = None
    guide: Guide | None = None
    touched_files: tuple[
        str, ...
    ] = ()  # those of the suite that the pull request changes, if nothing stored can tell more
    sent_to_baseline: tuple[str, ...] = ()  # the keys of this run's targets that a live baseline got too
    agreement: dict[str, Agreement] = Field(default_factory=dict)  # by eval
    trend: tuple[TrendPoint, ...] = ()
    datasets: tuple[Lineage, ...] = ()
    remote_runs: tuple[RemoteRun, ...] = ()
    links: tuple[Link, ...] = ()
    notes: tuple[str, ...] = ()  # warnings that a reviewer should see
    stop: Stop | None = None
    report_url: str | None = None
    comment_template: str | None = None  # the user's own, kept so that the comment can be drawn again
    template_digests: dict[str, str] = Field(default_factory=dict)
    records_digest: str | None = None  # null while the run lasts, and after a kill
    digest: str = ""

    @property
    def stored_run(self) -> BaselineInfo | None:
        return self.baseline if self.baseline and self.baseline.kind == "stored" else self.guide


def total(parts: Iterable[float | None]) -> float | None:
    """The sum, or null if any part is unknown: a partial sum would pass a budget for want of evidence."""
    result = None
    for part in parts:
        if part is None:
            return None
        result = part if result is None else result + part
    return result
