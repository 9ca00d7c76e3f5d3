"""One entry of promptfoo's results, as an attempt."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evalgate.base.errors import AttemptFailed
from evalgate.base.json_values import as_text, digest_of, parse_json
from evalgate.base.outcome import Outcome
from evalgate.base.records import CheckResult, Turn, Usage
from evalgate.base.text import joined
from evalgate.producers.external.promptfoo_cases import Entry, Place, mark_of
from evalgate.producers.external.tool import check_id_of, score_of

_PROVIDER_ERROR = 2  # as `failureReason`
_THROTTLED = 429
_SERVER_ERRORS = range(500, 600)
# Classifiers and webhooks fail without the mark `graderError`.
_DEAD_GRADER = re.compile(
    r"API (call |response )?error|Rate limit|Could not perform remote grading|Embedding not found|Webhook error"
    r"|Unknown error fetching|No embedding (found|returned)|Moderation API error"
)
# Any other reason of `similar` is its provider's error, in that provider's own words.
_COMPARED = re.compile(r"(Similarity|Distance) -?\d")
_SCRIPT_RAISED = re.compile(
    r"(Python|Ruby) code execution failed: |Error running (Python|Ruby) script: |Custom function threw error: "
)
# Of a JavaScript file's error only the message is kept, so Node's `assert` is known by its wording.
_ASSERTION_ERROR = re.compile(
    r"(script|Stack Trace): (Error: )?AssertionError\b"
    r"|threw error: (Expected values to be|The expression evaluated to a falsy|The input did not match)"
)
_SCORING_FAILED = ("Scoring function error: ", "Assertion aggregation error: ")
# What an assertion asks of a reply. Its grader, weight and metric may change, and leave it the same check.
_DEFINING_KEYS = ("type", "value", "threshold", "transform", "contextTransform", "rubricPrompt", "config")


def http_status(entry: Entry) -> object:
    response = entry.get("response") or {}
    metadata = response.get("metadata") or {}
    http = metadata.get("http") or {}
    return http.get("status")


def outcome_of(entry: Entry, place: Place) -> Outcome:
    response = entry.get("response") or {}
    grading = entry.get("gradingResult") or {}
    turn = _turn(entry, response)
    if failure := _why_unanswered(entry, response):
        return Outcome(fault=failure.fault, unanswered=turn.model_copy(update={"unanswered": True}))

    checks = _assertion_checks(entry, grading.get("componentResults") or [], place)
    checks += _other_scores(entry, {check.name for check in checks})
    if failure := _why_ungraded(grading, checks):
        return Outcome([turn], checks, failure.fault)

    # promptfoo's verdict stands, so it becomes a check if no other shows it.
    if not any(check.passed == entry["success"] for check in checks if not check.soft):
        verdict = CheckResult(
            id="promptfoo",
            kind="promptfoo",
            name="promptfoo",
            turn=0,
            passed=bool(entry["success"]),
            expected="the test to pass",
            reason=grading.get("reason"),
        )
        checks.append(verdict)
    return Outcome([turn], checks)


def with_derived_metrics(outcome: Outcome, metrics: Mapping[str, Any]) -> Outcome:
    checks = list(outcome.checks)
    known = {check.name for check in checks}
    for name, value in metrics.items():
        score = _number(value)  # a division by zero is written as null
        if name not in known:
            checks.append(score_of("promptfoo", name, math.nan if score is None else score))
    return replace(outcome, checks=checks)


def _why_unanswered(entry: Entry, response: Entry) -> AttemptFailed | None:
    if entry.get("failureReason") == _PROVIDER_ERROR or not (entry["success"] or entry.get("gradingResult")):
        detail = as_text(entry.get("error") or response.get("error") or "")
        return AttemptFailed("error_event", "promptfoo reported an error", detail, retryable=True)
    # Its HTTP provider hands an error page to the assertions, and a ban passes on that.
    status = http_status(entry)
    if status == _THROTTLED or status in _SERVER_ERRORS:
        detail = as_text(response.get("output") or "")
        return AttemptFailed("http_status", f"promptfoo's provider answered HTTP {status}", detail, retryable=True)
    return None


def _why_ungraded(grading: Entry, checks: list[CheckResult]) -> AttemptFailed | None:
    ungraded = [check for check in checks if check.passed is None and not check.soft]
    for check in ungraded:
        if _SCRIPT_RAISED.match(check.reason or ""):
            return AttemptFailed("ungraded", f"`{check.name}` crashed", check.reason, retryable=True, source="eval")
    if ungraded:
        message = f"the grader of `{ungraded[0].name}` failed"
        return AttemptFailed("ungraded", message, ungraded[0].reason, retryable=True, source="judge")
    reason = as_text(grading.get("reason") or "")
    if reason.startswith(_SCORING_FAILED):
        return AttemptFailed("ungraded", "the test's score could not be computed", reason, source="eval")
    return None


def _turn(entry: Entry, response: Entry) -> Turn:
    message, other_messages = _last_user_message(as_text(entry["prompt"].get("raw") or ""))
    output = response.get("output")
    reply = "" if output is None else as_text(output)
    context = {"other messages": other_messages} if other_messages else None
    milliseconds = _number(entry.get("latencyMs"))
    seconds = None if milliseconds is None else milliseconds / 1000
    return Turn(
        message=message,
        reply=reply,
        context=context,
        usage=_usage(response.get("tokenUsage") or entry.get("tokenUsage")),
        cost_usd=_number(response.get("cost", entry.get("cost") or None)),  # the entry's 0 stands for unknown
        latency_s=seconds,
        model=entry["provider"].get("label") or entry["provider"].get("id"),
    )


def _last_user_message(prompt: str) -> tuple[str, list[Any]]:
    """The user's last message, and all the others. A chat prompt is a list of messages in JSON."""
    with suppress(ValueError, LookupError, TypeError):
        messages = parse_json(prompt)
        last = [index for index, message in enumerate(messages) if message["role"] == "user"][-1]
        return as_text(messages[last]["content"]), messages[:last] + messages[last + 1 :]
    return prompt, []


def _usage(counts: Entry | None) -> Usage | None:
    if not counts:
        return None
    total = int(_number(counts.get("total")) or 0)
    prompt = int(_number(counts.get("prompt")) or 0)
    completion = int(_number(counts.get("completion")) or 0)
    if not (total or prompt or completion):
        return None
    return Usage(input_tokens=prompt, output_tokens=max(completion, total - prompt))


def _assertion_checks(entry: Entry, parts: list[Entry], place: Place) -> list[CheckResult]:
    """Where a threshold or a function decides, an assertion only adds to a score. If it fails, its check is soft."""
    has_threshold = entry["testCase"].get("threshold") is not None
    is_weighed = has_threshold or bool(mark_of(entry).get("scoring")) or bool(entry["success"])
    weighed_members: list[Entry] = []
    for part in parts:
        if part["pass"] or not _needs_every_member(part):
            weighed_members += part.get("componentResults") or ()
    checks = []
    for part in parts:
        soft = not part["pass"] and (is_weighed or part in weighed_members)
        checks.append(_check(part, place, soft=soft))
    return checks


def _needs_every_member(part: Entry) -> bool:
    assertion_set = (part.get("metadata") or {}).get("assertionSet")
    return assertion_set is not None and assertion_set.get("threshold") is None


def _assertion_of(part: Entry) -> Entry:
    metadata = part.get("metadata") or {}
    return part.get("assertion") or metadata.get("assertionSet") or {}


def _check_id(part: Entry, place: Place) -> str:
    """The same for one assertion in every trial and on both sides, wherever it stands in its test."""
    assertion = _assertion_of(part)
    definition = place.portable([assertion.get(key) for key in _DEFINING_KEYS])
    members = []
    if assertion.get("type") == "assert-set":
        members = sorted({_check_id(member, place) for member in part.get("componentResults") or ()})
    return check_id_of("promptfoo", digest_of([definition, members])[:16])


def _check(part: Entry, place: Place, *, soft: bool) -> CheckResult:
    metadata = part.get("metadata") or {}
    assertion = _assertion_of(part)
    kind = assertion.get("type", "assertion")
    value = metadata.get("renderedAssertionValue", assertion.get("value"))
    expected_value = None if value is None else as_text(value)
    reason = as_text(part["reason"]) if part.get("reason") else None
    passed: bool | None = bool(part["pass"])
    score = _number(part.get("score"))
    if _is_ungraded(part):
        passed = None
        score = None
        soft = assertion.get("weight") == 0  # it only measures
    return CheckResult(
        id=_check_id(part, place),
        kind="promptfoo",
        name=assertion.get("metric") or kind,
        turn=0,
        passed=passed,
        soft=soft,
        score=score,
        expected=joined(": ", kind, expected_value),
        reason=reason,
        usage=_usage(part.get("tokensUsed")),
    )


def _is_ungraded(part: Entry) -> bool:
    """Whether the grader of this assertion, or of one in its set, failed."""
    if (part.get("metadata") or {}).get("graderError"):
        return True
    members = [member for member in part.get("componentResults") or () if _assertion_of(member).get("weight") != 0]
    if members:
        return any(_is_ungraded(member) for member in members)

    kind = _assertion_of(part).get("type", "").removeprefix("not-")
    reason = as_text(part.get("reason") or "")
    if _SCRIPT_RAISED.match(reason):
        return not _ASSERTION_ERROR.search(reason)
    if kind.startswith("similar"):
        # With a list of values the error is dropped, and leaves a score of exactly 0.
        return not _COMPARED.match(reason) and not part.get("score")
    calls_a_service = kind.startswith(("classifier", "webhook", "moderation", "answer-", "context-"))
    return calls_a_service and _DEAD_GRADER.match(reason) is not None


def _other_scores(entry: Entry, known: set[str]) -> Iterator[CheckResult]:
    for name, value in (entry.get("namedScores") or {}).items():
        score = _number(value)
        if score is not None and name not in known:
            yield score_of("promptfoo", name, score)


def _number(value: Any) -> float | None:
    if isinstance(value, int | float) and math.isfinite(value):
        return value
    return None
