"""What may be written of a try. Redaction and privacy happen here, once, before the record exists."""

from collections.abc import Sequence
from functools import partial
from typing import TypeVar

from evalgate.base.records import Attempt, CheckResult, Fault, Record, ToolCall, Turn
from evalgate.base.redaction import MASK, Redactor
from evalgate.base.text import clip

LONGEST_DETAIL = 4000
SAID = ("message", "reply", "raw_reply", "context", "tool_calls")  # the parts of a turn that checks look at
_R = TypeVar("_R", bound=Record)

# With `report.private`, only these are kept. A field added later stays out until it is listed.
_PUBLIC: dict[type[Record], tuple[str, ...]] = {
    Turn: ("tool_calls", "usage", "cost_usd", "latency_s", "model", "trace_id", "unanswered", "unmatched", "warnings"),
    ToolCall: ("name", "approval"),
    CheckResult: (
        "kind", "name", "turn", "passed", "applicable", "pending", "carried_over", "soft", "score", "line", "usage",
        "cost_usd", "negated", "lower_is_better",
    ),
    Fault: ("source", "category", "retryable", "message"),
}  # fmt: skip
_FREE_TEXT: dict[type[Record], tuple[str, ...]] = {
    Turn: ("message", "reply", "raw_reply", "context", "tools", "cut_short", "model", "session", "trace_id"),
    ToolCall: ("name", "id", "arguments", "result"),
    CheckResult: ("expected", "expected_arguments", "actual", "reason"),
    Fault: ("message", "detail"),
}


def scrubbed(attempt: Attempt, redactor: Redactor, *, private: bool) -> Attempt:
    if not (private or redactor or attempt.fault):
        return attempt
    clean = partial(scrubbed_part, redactor=redactor, private=private)
    turns, checks = tuple(map(clean, attempt.turns)), tuple(map(clean, attempt.checks))
    fault = attempt.fault and clean(attempt.fault)
    if masked := [pair for pair in zip(attempt.turns, turns, strict=True) if pair[1].redacted]:
        checks = tuple(_without_pieces(check, masked, redactor) for check in checks)
        fault = fault and fault.model_copy(update={"detail": fault.detail and redactor.pieces(fault.detail)})
    skip_reason = None if private else redactor.value(attempt.skip_reason)
    return attempt.model_copy(update={"turns": turns, "checks": checks, "fault": fault, "skip_reason": skip_reason})


def _without_pieces(check: CheckResult, masked: Sequence[tuple[Turn, Turn]], redactor: Redactor) -> CheckResult:
    """`extract`, an eval or a judge may have picked a part of a secret. `masked` holds turns before and after."""
    actual = check.actual
    if actual and any(actual in raw.reply and actual not in clean.reply for raw, clean in masked):
        actual = MASK
    texts = {"actual": actual, "reason": check.reason}
    return check.model_copy(update={name: text and redactor.pieces(text) for name, text in texts.items()})


def scrubbed_part(record: _R, redactor: Redactor, *, private: bool = False) -> _R:
    kind = type(record)
    if private:
        record = kind.model_validate({"message": ""} | {name: getattr(record, name) for name in _PUBLIC[kind]})
    changes = {name: redactor.value(getattr(record, name)) for name in _FREE_TEXT[kind]}
    if isinstance(record, Turn):
        calls = record.tool_calls
        changes["tool_calls"] = calls and tuple(scrubbed_part(call, redactor, private=private) for call in calls)
        changes["warnings"] = tuple(map(redactor.text, record.warnings))
        changes["redacted"] = record.redacted or any(changes[name] != getattr(record, name) for name in SAID)
    if changes.get("detail"):  # only now, or the cut could leave half a secret
        changes["detail"] = clip(changes["detail"], LONGEST_DETAIL)
    return record.model_copy(update=changes)
