"""One entry of promptfoo's results, as an attempt."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from evalgate.base.errors import AttemptFailed
from evalgate.base.json_values import as_text, parse_json
from evalgate.base.outcome import Outcome
from evalgate.base.records import CheckResult, Turn, Usage
from evalgate.base.text import joined
from evalgate.producers.external.tool import score_of

Entry = dict[str, Any]  # an entry of the results, or a part of one

_PROVIDER_ERROR = 2  # as `failureReason`
# Embeddings, classifiers and webhooks fail without the mark `graderError`.
_DEAD_GRADER = re.compile(
    r"API (call |response )?error|Rate limit|Could not perform remote grading|Embedding not found|Webhook error"
    r"|Unknown error fetching|No embedding (found|returned)|Moderation API error"
)


def outcome_of(entry: Entry) -> Outcome:
    response = entry.get("response") or {}
    grading = entry.get("gradingResult") or {}
    turn = _turn(entry, response)
    if entry.get("failureReason") == _PROVIDER_ERROR or not (entry["success"] or grading):
        detail = as_text(entry.get("error") or response.get("error") or "")
        fault = AttemptFailed("error_event", "promptfoo reported an error", detail, retryable=True).fault
        return Outcome(fault=fault, unanswered=turn.model_copy(update={"unanswered": True}))

    checks = _assertion_checks(entry, grading.get("componentResults") or [])
    checks += _other_scores(entry, {check.name for check in checks})
    for check in checks:
        if check.passed is None:
            message = f"the grader of `{check.name}` failed"
            failure = AttemptFailed("ungraded", message, check.reason, retryable=True, source="judge")
            return Outcome([turn], checks, failure.fault)

    # promptfoo's verdict stands, so it becomes a check if no other shows it.
    if not any(check.passed == entry["success"] for check in checks if not check.soft):
        verdict = CheckResult(
            kind="promptfoo",
            name="promptfoo",
            turn=0,
            passed=bool(entry["success"]),
            expected="the test to pass",
            reason=grading.get("reason"),
        )
        checks.append(verdict)
    return Outcome([turn], checks)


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


def _assertion_checks(entry: Entry, parts: list[Entry]) -> list[CheckResult]:
    """With a threshold, or in a set, an assertion only adds to a score. If it fails, its check is soft."""
    is_weighed = entry["testCase"].get("threshold") is not None or bool(entry["success"])
    set_members: list[Entry] = []
    for part in parts:
        set_members += part.get("componentResults") or ()
    checks = []
    for part in parts:
        soft = not part["pass"] and (is_weighed or part in set_members)
        checks.append(_check(part, soft=soft))
    return checks


def _check(part: Entry, *, soft: bool) -> CheckResult:
    metadata = part.get("metadata") or {}
    assertion = part.get("assertion") or metadata.get("assertionSet") or {}
    kind = assertion.get("type", "assertion")
    value = metadata.get("renderedAssertionValue", assertion.get("value"))
    expected_value = None if value is None else as_text(value)
    reason = as_text(part["reason"]) if part.get("reason") else None
    passed: bool | None = bool(part["pass"])
    score = _number(part.get("score"))
    if _is_ungraded(part):
        passed = None
        score = None
        soft = False
    return CheckResult(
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
    kind = (part.get("assertion") or {}).get("type", "").removeprefix("not-")
    calls_a_service = kind.startswith(("similar", "classifier", "webhook", "moderation", "answer-", "context-"))
    if calls_a_service and _DEAD_GRADER.match(as_text(part.get("reason") or "")):
        return True
    if (part.get("metadata") or {}).get("graderError"):
        return True
    return any(_is_ungraded(member) for member in part.get("componentResults") or ())


def _other_scores(entry: Entry, known: set[str]) -> Iterator[CheckResult]:
    for name, value in (entry.get("namedScores") or {}).items():
        score = _number(value)
        if name not in known and score is not None:
            yield score_of("promptfoo", name, score)


def _number(value: Any) -> float | None:
    if isinstance(value, int | float) and math.isfinite(value):
        return value
    return None
