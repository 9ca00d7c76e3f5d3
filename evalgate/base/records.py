"""The record of one attempt: a line of `attempts.jsonl`. Every output is drawn from these and the manifest."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from evalgate.base import limits

Disposition = Literal["passed", "behavior_failure", "infrastructure_failure", "skipped"]
Verdict = Literal["passed", "failed", "invalid", "inconclusive"]
Change = Literal["regressed", "improved", "unchanged", "undecided", "new"]
# `advisory` marks the copy of a stored baseline that stands beside a live one.
Side = Literal["head", "baseline", "advisory"]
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

FILTERED = "content_filter"  # as a turn's `cut_short`
EXIT_CODES: dict[Verdict, int] = {"passed": 0, "failed": 1, "invalid": 2, "inconclusive": 3}


class Record(BaseModel):
    # Building validators on first use keeps start-up short.
    model_config = ConfigDict(frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True)


class Usage(Record):
    """Token counts; unknown stays null. Both counts of the cache are part of input, and reasoning of output."""

    input_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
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


StepKind = Literal["model", "tool", "agent", "retrieval"]


class Step(Record):
    """One thing that the agent did, by its trace. A turn's steps are a tree, listed depth first."""

    kind: StepKind
    name: str
    depth: int = 0
    start_s: float | None = None  # from the trace's start; null if it came after the turn was graded
    duration_s: float | None = None  # null if it had not ended
    usage: Usage | None = None
    error: str | None = None  # null unless it failed


class Trace(Record):
    """What is kept of a turn's spans."""

    id: str
    steps: tuple[Step, ...] = ()
    gap: str | None = None  # why it is not enough, in our own words; the turn's calls, context and usage are then null
    seen_calls: tuple[ToolCall, ...] = ()  # in spite of that gap
    # On a conversation's first turn: what came in no turn's trace after it began, and so may be any of its turns'.
    stray_calls: tuple[ToolCall, ...] = ()
    stray_usage: Usage | None = None
    stray_cost_usd: float | None = None


class FileInfo(Record):
    """A file that went with a message."""

    name: str
    media_type: str
    digest: str  # the SHA-256 of its bytes or, for one that is only a URL, of that
    path: str | None = None  # from the repository's root, if an eval in Python attached it


class Turn(Record):
    """One message to the agent and all that came back. `tool_calls` is null if the target cannot tell."""

    message: str
    files: tuple[FileInfo, ...] = ()
    reply: str = ""
    reply_unread: bool = False  # it is empty, but something came beside the calls that was not understood
    tool_calls: tuple[ToolCall, ...] | None = None
    context: Any = None
    tools: Any = None  # the definitions of the server's own tools, as far as it gave them
    cut_short: str | None = None  # why the model stopped early, such as "length"
    unknown_ending: str | None = None  # a finish reason that may or may not mean that it did
    usage: Usage | None = None
    cost_usd: float | None = None
    latency_s: float | None = None
    model: str | None = None
    session: str | None = None
    trace_id: str | None = None
    trace: Trace | None = None  # with the target's `traces`
    inputs_digest: str | None = None  # of what was sent beside the message; empty for nothing, null if unknown
    redacted: bool = False  # a secret was masked in it, so it is not what the checks saw
    unanswered: bool = False  # the conversation broke off here; it holds the time, calls and usage that were seen
    raw_reply: str | None = None  # as it came, if `strip_thinking` changed it
    unmatched: tuple[str, ...] = ()  # the target's paths that found nothing in it, as "key: path"
    warnings: tuple[str, ...] = ()  # for the reviewer, in our own words

    @property
    def trace_gap(self) -> str | None:
        return self.trace.gap if self.trace else None

    @property
    def seen_calls(self) -> tuple[ToolCall, ...]:
        """Its calls, as far as they are known."""
        if self.tool_calls is None and self.trace:
            return self.trace.seen_calls
        return self.tool_calls or ()


class CheckResult(Record):
    """One check on one attempt. `passed` is null if it could not be graded, and `reason` then says why."""

    id: str = ""  # tells the check from the others of its case, and is the same in every attempt
    kind: str
    name: str  # of the score that thresholds refer to
    turn: int  # counted from 0
    passed: bool | None
    applicable: bool = True  # false: the evaluator found nothing of its kind to grade
    pending: bool = False  # left for a batch, whose result the next attempt's record holds
    carried_over: bool = False  # from the attempt before, where its cost is counted
    soft: bool = False
    negated: bool | None = False  # null only in stored records that have yet to be migrated
    score: float | None = None
    lower_is_better: bool = False  # of its score
    expected: str = ""
    expected_arguments: Any = None  # apart from `expected`, since no comment may show their values
    banned_tools: tuple[str, ...] = ()  # those that were called, where the check allows no call of them
    reads_tools: bool = False  # it is the team's function, which looked at the tool calls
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
    traceback: str | None = None  # if the team's code raised


class ExternalTest(Record):
    """What helps to read the result of an external suite's test. All but `variables` is kept only if it failed."""

    variables: str | None = None  # promptfoo's `vars`, where no description tells the test from the others
    file: str | None = None  # from the folder in which evalgate ran
    line: int | None = None  # at which it failed
    source: str | None = None  # the statement there
    printed: str | None = None
    traceback: str | None = None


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


def is_same_judge(one: JudgeInfo, other: JudgeInfo) -> bool:
    """One name may stand for any model at another address."""
    return one.digest == other.digest and one.location == other.location


class Spent(Record):
    usage: Usage | None = None
    cost_usd: float | None = None


class Attempt(Record):
    """One attempt at one trial. A trial is decided by its last attempt."""

    format: Literal["evalgate/attempt/v1"] = Field("evalgate/attempt/v1", alias="schema")
    id: str = ""  # the store fills in both this and `digest`
    digest: str = ""
    case: CaseInfo
    target: TargetInfo
    side: Side = "head"
    trial: int = Field(1, ge=1, le=limits.TRIALS)
    number: int = Field(1, alias="try")  # among the attempts at its trial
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
    test: ExternalTest | None = None


def total(parts: Iterable[float | None]) -> float | None:
    """The sum, or None if any part is unknown: a partial sum would pass a budget for want of evidence."""
    result = None
    for part in parts:
        if part is None:
            return None
        result = (result or 0) + part
    return result
