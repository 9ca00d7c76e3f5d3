"""Fills in what a record of an earlier release does not say."""

import json
from contextlib import suppress
from typing import Any

from evalgate.base.records import Attempt, CheckResult
from evalgate.base.redaction import MASK
from evalgate.checks.catalog import grader_of
from evalgate.store.scrub import SAID


def completed_attempt(record: Any) -> Any:
    """It changes the record in place. What is not of the right shape is left for validation to name."""
    with suppress(AttributeError, LookupError, TypeError):
        for turn in record.get("turns", ()):
            if "redacted" not in turn:
                turn["redacted"] = MASK in json.dumps([turn.get(key) for key in SAID])
        for last in record.get("turns", ())[-1:] if record.get("fault") else ():
            last.setdefault("unanswered", not any(last.get(key) for key in ("reply", "tool_calls", "latency_s")))
        # Only Foundry's evaluators graded a try again.
        for check in record["checks"] if record.get("regraded") else ():
            check.setdefault("carried_over", check["kind"] != "foundry")
    return record


def with_turned_scores(attempt: Attempt) -> Attempt:
    """So that a judge's scores under `not`, as the first release stored them, can share a mean with today's."""
    if all(check.negated is not None for check in attempt.checks):
        return attempt
    return attempt.model_copy(update={"checks": tuple(map(_turned, attempt.checks))})


def _turned(check: CheckResult) -> CheckResult:
    unturned = check.negated is None and check.expected.startswith("not ") and grader_of(check) == "judge"
    missed = (check.reason or "").startswith(("`extract`", "`json_path`"))  # that scores 0 either way
    if check.score is None or not unturned or missed:
        return check
    return check.model_copy(update={"score": 1 - check.score})
