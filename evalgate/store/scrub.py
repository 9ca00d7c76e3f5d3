"""What may be written of an attempt or a plan. Redaction and privacy happen here, before the record exists."""

from collections.abc import Collection, Sequence
from typing import TypeVar

from evalgate.base.manifest import Plan, PlannedEval, RowTraits
from evalgate.base.records import (
    Attempt,
    CheckResult,
    ExternalTest,
    Fault,
    FileInfo,
    Record,
    Step,
    ToolCall,
    Trace,
    Turn,
)
from evalgate.base.redaction import MASK, Redactor
from evalgate.base.text import both_ends, clip

LONGEST_DETAIL = 4000
_LONGEST_STEP_TEXT = 300
SEEN_BY_CHECKS = ("message", "reply", "raw_reply", "context", "tool_calls")  # of a turn
_R = TypeVar("_R", bound=Record)

# With `report.private`, only these are kept. A field added later stays out until it is listed.
_PUBLIC: dict[type[Record], tuple[str, ...]] = {
    Turn: (
        "tool_calls", "usage", "cost_usd", "latency_s", "model", "trace_id", "trace", "unanswered", "unmatched",
        "warnings", "files",
    ),
    ToolCall: ("name", "approval"),
    CheckResult: (
        "id", "kind", "name", "turn", "passed", "applicable", "pending", "carried_over", "soft", "score", "line",
        "usage", "cost_usd", "negated", "lower_is_better", "banned_tools", "reads_tools",
    ),
    Fault: ("source", "category", "retryable", "message"),
    ExternalTest: ("file", "line"),
}  # fmt: skip
_FREE_TEXT: dict[type[Record], tuple[str, ...]] = {
    Turn: (
        "message", "reply", "raw_reply", "context", "tools", "cut_short", "unknown_ending", "model", "session",
        "trace_id",
    ),
    ToolCall: ("name", "id", "arguments", "result"),
    CheckResult: ("expected", "expected_arguments", "actual", "reason"),
    Fault: ("message", "detail", "traceback"),
    ExternalTest: ("variables", "file", "source", "printed", "traceback"),
}  # fmt: skip
# Tools and the team's code write these.
_MAY_HOLD_PIECES: dict[type[Record], tuple[str, ...]] = {
    CheckResult: ("actual", "reason"),
    Fault: ("message", "detail", "traceback"),
    ExternalTest: ("variables", "file", "source", "printed", "traceback"),
}


def scrubbed(attempt: Attempt, redactor: Redactor, *, private: bool) -> Attempt:
    if not (private or redactor or attempt.fault or attempt.test or any(turn.trace for turn in attempt.turns)):
        return attempt
    turns = tuple(scrubbed_part(turn, redactor, private=private) for turn in attempt.turns)
    checks = tuple(scrubbed_part(check, redactor, private=private) for check in attempt.checks)
    fault = scrubbed_part(attempt.fault, redactor, private=private) if attempt.fault else None
    test = scrubbed_part(attempt.test, redactor, private=private) if attempt.test else None

    masked = [(raw, clean) for raw, clean in zip(attempt.turns, turns, strict=True) if clean.redacted]
    if masked:
        checks = tuple(_without_pieces(check, masked, redactor) for check in checks)
        if fault and fault.detail:
            fault = fault.model_copy(update={"detail": redactor.pieces(fault.detail)})
        if fault and fault.traceback:
            fault = fault.model_copy(update={"traceback": redactor.pieces(fault.traceback)})
    skip_reason = None if private else attempt.skip_reason and redactor.error_text(attempt.skip_reason)
    parts = {"turns": turns, "checks": checks, "fault": fault, "test": test, "skip_reason": skip_reason}
    return attempt.model_copy(update=parts)


def _without_pieces(check: CheckResult, masked: Sequence[tuple[Turn, Turn]], redactor: Redactor) -> CheckResult:
    """`extract`, an eval or a judge may have picked a part of a secret. `masked` holds turns before and after."""
    changes = {}
    if check.actual:
        is_from_a_secret = any(check.actual in raw.reply and check.actual not in clean.reply for raw, clean in masked)
        changes["actual"] = MASK if is_from_a_secret else redactor.pieces(check.actual)
    if check.reason:
        changes["reason"] = redactor.pieces(check.reason)
    return check.model_copy(update=changes)


def scrubbed_part(record: _R, redactor: Redactor, *, private: bool = False) -> _R:
    kind = type(record)
    if private:
        public = {name: getattr(record, name) for name in _PUBLIC[kind]}
        record = kind.model_validate({"message": ""} | public)  # a turn must have a message
    changes = {name: redactor.value(getattr(record, name)) for name in _FREE_TEXT[kind]}
    if isinstance(record, Turn):
        changes["tool_calls"] = record.tool_calls
        if record.tool_calls:
            changes["tool_calls"] = tuple(scrubbed_part(call, redactor, private=private) for call in record.tool_calls)
        if record.trace:
            changes["trace"] = _scrubbed_trace(record.trace, redactor, private=private)
        changes["files"] = tuple(_scrubbed_file(file, redactor) for file in record.files)
        changes["warnings"] = tuple(map(redactor.text, record.warnings))
        changes["redacted"] = record.redacted or any(changes[name] != getattr(record, name) for name in SEEN_BY_CHECKS)
        if record.trace and _calls_in(changes["trace"]) != _calls_in(record.trace) and not private:
            changes["redacted"] = True
    for name in _MAY_HOLD_PIECES.get(kind, ()):
        if changes[name]:
            changes[name] = redactor.error_text(changes[name])
    if isinstance(record, CheckResult):
        changes["id"] = redactor.name(record.id)
        changes["name"] = record.name and redactor.name(record.name)
    if changes.get("detail"):  # only now, or the cut could leave half a secret
        changes["detail"] = clip(changes["detail"], LONGEST_DETAIL)
    for name in ("variables", "source", "printed", "traceback"):
        if changes.get(name):
            changes[name] = both_ends(changes[name], LONGEST_DETAIL)
    return record.model_copy(update=changes)


def _scrubbed_file(file: FileInfo, redactor: Redactor) -> FileInfo:
    return file.model_copy(update={"name": redactor.text(file.name), "path": redactor.value(file.path)})


def _scrubbed_trace(trace: Trace, redactor: Redactor, *, private: bool) -> Trace:
    steps: tuple[Step, ...] = ()
    if not private:
        steps = tuple(_scrubbed_step(step, redactor) for step in trace.steps)
    return Trace(
        id=trace.id,
        steps=steps,
        gap=redactor.value(trace.gap),
        seen_calls=tuple(scrubbed_part(call, redactor, private=private) for call in trace.seen_calls),
        stray_calls=tuple(scrubbed_part(call, redactor, private=private) for call in trace.stray_calls),
        stray_usage=trace.stray_usage,
        stray_cost_usd=trace.stray_cost_usd,
    )


def _calls_in(trace: Trace) -> tuple[ToolCall, ...]:
    return trace.seen_calls + trace.stray_calls


def _scrubbed_step(step: Step, redactor: Redactor) -> Step:
    changes = {"name": clip(redactor.text(step.name), _LONGEST_STEP_TEXT)}
    if step.error:
        changes["error"] = clip(redactor.error_text(step.error), _LONGEST_STEP_TEXT)
    return step.model_copy(update=changes)


def scrubbed_plan(plan: Plan, redactor: Redactor) -> Plan:
    """Its own rows, and those of every stored run that it holds, which need not have been private."""
    stored_runs = {name: run for name in ("baseline", "advisory", "later_record") if (run := getattr(plan, name))}
    public_tags = None
    if plan.private:
        named = [*plan.gate.by_tag, *plan.selection.tags]
        for run in stored_runs.values():
            named += run.gate.by_tag if run.gate else ()
        public_tags = {tag.casefold() for tag in named}

    def scrubbed_evals(evals: Sequence[PlannedEval]) -> tuple[PlannedEval, ...]:
        cleaned = []
        for planned in evals:
            rows = {case: _scrubbed_row(row, redactor, public_tags) for case, row in planned.rows.items()}
            cleaned.append(planned.model_copy(update={"rows": rows}))
        return tuple(cleaned)

    changes = {name: run.model_copy(update={"evals": scrubbed_evals(run.evals)}) for name, run in stored_runs.items()}
    return plan.model_copy(update={"evals": scrubbed_evals(plan.evals), **changes})


def _scrubbed_row(row: RowTraits, redactor: Redactor, public_tags: Collection[str] | None) -> RowTraits:
    """`public_tags` are those that a private run's config names itself. None: the run is not private."""
    if public_tags is None:
        texts = {"description": row.description, "known_failure": row.known_failure}
        return row.model_copy(update={name: redactor.value(text) for name, text in texts.items()})
    return RowTraits(
        tags=tuple(tag for tag in row.tags if tag.casefold() in public_tags),
        critical=row.critical,
        known_failure=row.known_failure and "its row says so",
    )
