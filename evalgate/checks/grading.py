"""Grades one check. The modifiers are applied here, once, for every type of check."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from evalgate.base.cpu_limit import TooSlow, bounded_time
from evalgate.base.json_values import is_blank, parse_json
from evalgate.base.records import CheckResult, Turn
from evalgate.checks.assertion import Assertion, bounds_in_words, within
from evalgate.checks.check import Check, Finding, Subject, Transcript, Ungradable
from evalgate.checks.text import compile_regex
from evalgate.config import jsonpath


class Missed(Exception):
    """`extract` or `json_path` found nothing. The check fails, and so does its `not`."""


NO_FINDING = (Missed, Ungradable, TooSlow, RecursionError)


def prepare(spec: Assertion, expected: Any) -> Any:
    """The expected value as its check uses it. Raises ValueError if it is of no use."""
    if is_blank(expected):
        raise ValueError("the expected value is empty, so it would prove nothing. Fill it in")
    return spec.type.prepare(expected)


def grade(check: Check, transcript: Transcript, turn: int) -> CheckResult:
    """The local grader, for the turn numbered `turn`."""
    try:
        subject = pick(check, transcript.turns, turn)
        return conclude(check, turn, find(check, subject), subject)
    except NO_FINDING as cause:
        return without_finding(check, turn, cause)


def find(check: Check, subject: Subject) -> Finding:
    if check.spec.type.test is None:
        raise Ungradable("there is no judge. Add `judge: {url: ..., model: ...}`")
    return check.spec.type.test(check, subject)


def without_finding(check: Check, turn: int, cause: Exception) -> CheckResult:
    if isinstance(cause, Missed):
        return result(check, turn, passed=False, score=0.0, reason=str(cause))
    return result(check, turn, passed=None, reason=str(cause))


def pick(check: Check, turns: Sequence[Turn], turn: int) -> Subject:
    spec = check.spec
    in_scope = turns if spec.scope == "conversation" else turns[turn : turn + 1]
    value = "\n\n".join(each.reply for each in in_scope)
    if spec.extract:
        with bounded_time():
            last = deque(compile_regex(spec.extract, spec.ignore_case).finditer(value), maxlen=1)
        if not last or (value := last[0][1 if last[0].re.groups else 0]) is None:
            raise Missed(f"`extract` found nothing for /{spec.extract}/")
    if not spec.json_path:
        return Subject(in_scope, value)
    try:
        found = jsonpath.find(spec.json_path, parse_json(value))
    except ValueError as error:
        raise Missed(f"`json_path` needs JSON: {error}") from None
    if not found:
        raise Missed(f"`json_path` found nothing at {spec.json_path}")
    return Subject(in_scope, found[0] if len(found) == 1 else found, is_json=True)


def conclude(check: Check, turn: int, finding: Finding, subject: Subject | None = None) -> CheckResult:
    spec, holds, actual, reason = check.spec, finding.holds, finding.actual, finding.reason
    if spec.bounded and finding.measure is not None:
        holds = within(finding.measure, spec.at_least, spec.at_most)
        reason = reason if finding.score is not None else f"measured {finding.measure:g}"
    if subject and actual is None and (spec.extract or spec.json_path or len(subject.turns) > 1):
        actual = subject.text
    passed = holds != spec.negate
    score = float(passed) if finding.score is None else finding.score
    return result(check, turn, passed=passed, score=score, actual=actual, reason=reason, usage=finding.usage)


def result(check: Check, turn: int, **outcome: Any) -> CheckResult:
    spec = check.spec
    return CheckResult(
        kind=spec.kind,
        name=spec.score_name,
        turn=turn,
        soft=spec.soft,
        expected=describe(check),
        expected_arguments=check.arguments if spec.kind == "called_tool" else None,
        line=check.line,
        **outcome,
    )


def describe(check: Check) -> str:
    """Completes "expected ...", as in: not to contain "sorry" (ignoring case)."""
    spec = check.spec
    details = [
        *bounds_in_words(spec.at_least, spec.at_most),
        spec.json_path and f"at {spec.json_path}",
        spec.ignore_case and "ignoring case",
        spec.scope == "conversation" and "in the whole conversation",
    ]
    shown = ", ".join(detail for detail in details if detail)
    return f"{'not ' if spec.negate else ''}{spec.type.describe(check)}{f' ({shown})' if shown else ''}"
