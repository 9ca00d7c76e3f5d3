"""One entry of promptfoo's results, as a try."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from evalgate.base.errors import TryFailed
from evalgate.base.json_values import as_text, parse_json
from evalgate.base.outcome import Outcome
from evalgate.base.records import CheckResult, Turn, Usage
from evalgate.base.text import joined
from evalgate.harnesses.tool import score_of

Entry = dict[str, Any]

_PROVIDER_ERROR = 2  # as `failureReason`
# Embeddings, classifiers and webhooks fail without the mark `graderError`.
_DEAD_GRADER = re.compile(
    r"API (call |response )?error|Rate limit|Could not perform remote grading|Embedding not found|Webhook error"
    r"|Unknown error fetching|No embedding (found|returned)|Moderation API error"
)


def outcome_of(entry: Entry) -> Outcome:
    response, graded = entry.get("response") or {}, entry.get("gradingResult") or {}
    turn = _turn(entry, response)
    if entry.get("failureReason") == _PROVIDER_ERROR or not (entry["success"] or graded):
        said = as_text(entry.get("error") or response.get("error") or "")
        fault = TryFailed("error_event", "promptfoo reported an error", said, retryable=True).fault
        return Outcome(fault=fault, unanswered=turn.model_copy(update={"unanswered": True}))
    parts = graded.get("componentResults") or []
    # With a threshold, or in a set, an assertion only adds to a score.
    weighed = entry["testCase"].get("threshold") is not None or bool(entry["success"])
    members = [member for part in parts for member in part.get("componentResults") or ()]
    checks = [_check(part, soft=not part["pass"] and (weighed or part in members)) for part in parts]
    checks += _other_scores(entry, {check.name for check in checks})
    if dead := next((check for check in checks if check.passed is None), None):
        failure = TryFailed(
            "ungraded", f"the grader of `{dead.name}` failed", dead.reason, retryable=True, source="judge"
        )
        return Outcome([turn], checks, failure.fault)
    if not any(check.passed == entry["success"] for check in checks if not check.soft):
        verdict = {"passed": bool(entry["success"]), "expected": "the test to pass", "reason": graded.get("reason")}
        checks.append(CheckResult(kind="promptfoo", name="promptfoo", turn=0, **verdict))
    return Outcome([turn], checks)


def _turn(entry: Entry, response: Entry) -> Turn:
    message, earlier = _last_message(as_text(entry["prompt"].get("raw") or ""))
    return Turn(
        message=message,
        reply="" if response.get("output") is None else as_text(response["output"]),
        context={"other messages": earlier} if earlier else None,
        usage=_usage(response.get("tokenUsage") or entry.get("tokenUsage")),
        cost_usd=_number(response.get("cost", entry.get("cost") or None)),  # its own 0 stands for unknown
        latency_s=None if (milliseconds := _number(entry.get("latencyMs"))) is None else milliseconds / 1000,
        model=entry["provider"].get("label") or entry["provider"].get("id"),
    )


def _last_message(prompt: str) -> tuple[str, list[Any]]:
    """A chat prompt is a list of messages in JSON."""
    with suppress(ValueError, LookupError, TypeError):
        messages = parse_json(prompt)
        last = [index for index, message in enumerate(messages) if message["role"] == "user"][-1]
        return as_text(messages[last]["content"]), messages[:last] + messages[last + 1 :]
    return prompt, []


def _usage(counts: Entry | None) -> Usage | None:
    whole, taken, given = (int(_number((counts or {}).get(key)) or 0) for key in ("total", "prompt", "completion"))
    return Usage(input_tokens=taken, output_tokens=max(given, whole - taken)) if whole or taken or given else None


def _check(part: Entry, *, soft: bool) -> CheckResult:
    metadata = part.get("metadata") or {}
    assertion = part.get("assertion") or metadata.get("assertionSet") or {}
    kind, value = assertion.get("type", "assertion"), metadata.get("renderedAssertionValue", assertion.get("value"))
    dead = _is_ungraded(part)
    return CheckResult(
        kind="promptfoo",
        name=assertion.get("metric") or kind,
        turn=0,
        passed=None if dead else bool(part["pass"]),
        soft=soft and not dead,
        score=None if dead else _number(part.get("score")),
        expected=joined(": ", kind, None if value is None else as_text(value)),
        reason=as_text(part["reason"]) if part.get("reason") else None,
        usage=_usage(part.get("tokensUsed")),
    )


def _is_ungraded(part: Entry) -> bool:
    kind = (part.get("assertion") or {}).get("type", "").removeprefix("not-")
    calls_a_service = kind.startswith(("similar", "classifier", "webhook", "moderation", "answer-", "context-"))
    unmarked = calls_a_service and _DEAD_GRADER.match(as_text(part.get("reason") or ""))
    marked = (part.get("metadata") or {}).get("graderError")
    return bool(marked or unmarked) or any(map(_is_ungraded, part.get("componentResults") or ()))


def _other_scores(entry: Entry, known: set[str]) -> Iterator[CheckResult]:
    for name, value in (entry.get("namedScores") or {}).items():
        if name not in known and (score := _number(value)) is not None:
            yield score_of("promptfoo", name, score)


def _number(value: Any) -> float | None:
    return value if isinstance(value, int | float) and math.isfinite(value) else None
