"""What `t.check` takes: the YAML text checks under their Python names, or any function."""

import inspect
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from evalgate.base.json_values import as_text
from evalgate.base.records import CheckResult
from evalgate.checks import grading
from evalgate.checks.assertion import Assertion
from evalgate.checks.check import Check, Finding, Subject
from evalgate.python.handle import Handle

_INLINE_FLAGS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x", re.ASCII: "a"}


@dataclass(frozen=True)
class Matcher:
    kind: str
    expected: Any
    ignore_case: bool


def includes(text: object, *, ignore_case: bool = False) -> Matcher:
    """The value's text contains this text."""
    return Matcher("contains", text, ignore_case)


def equals(value: object, *, ignore_case: bool = False) -> Matcher:
    """The value is this text, both trimmed, or this JSON value."""
    return Matcher("equals", value, ignore_case)


def matches(pattern: str | re.Pattern[str], *, ignore_case: bool = False) -> Matcher:
    """This regular expression is found in the value's text."""
    if isinstance(pattern, re.Pattern):
        flags = "".join(letter for flag, letter in _INLINE_FLAGS.items() if pattern.flags & flag)
        pattern = (f"(?{flags})" if flags else "") + pattern.pattern
    return Matcher("matches", pattern, ignore_case)


def make_check(kind: str, expected: Any, line: int, arguments: dict[str, Any] | None = None, **modifiers: Any) -> Check:
    """The check that YAML would spell with the same names. Raises ValueError for an empty expected value."""
    given = {name: value for name, value in modifiers.items() if value}
    spec = Assertion.model_validate({kind: None, **given})
    return Check(spec, grading.prepare(spec, expected), arguments, line=line)


def graded(results: list[CheckResult], check: Check, grade: Callable[[Check], CheckResult]) -> Handle:
    """Records a check that needs no judge."""

    def regrade(modifiers: dict[str, Any]) -> CheckResult:
        return grade(replace(check, spec=check.spec.model_copy(update=modifiers)))

    return Handle(results, grade(check), check.spec.type.scale, regrade)


def matched(results: list[CheckResult], matcher: Matcher, value: Any, name: str | None, turn: int, line: int) -> Handle:
    subject = Subject((), value, is_json=not isinstance(value, str))

    def grade(check: Check) -> CheckResult:
        return grading.conclude(check, turn, replace(grading.find(check, subject), actual=subject.text))

    check = make_check(matcher.kind, matcher.expected, line, name=name, ignore_case=matcher.ignore_case)
    return graded(results, check, grade)


def satisfied(
    results: list[CheckResult], function: Callable[[Any], object], value: Any, name: str | None, turn: int, line: int
) -> Handle:
    finding = _finding(function(value))
    own_name = getattr(function, "__name__", "")
    name = name or (own_name if own_name.isidentifier() else "check")
    result = CheckResult(
        kind="check",
        name=name,
        turn=turn,
        line=line,
        passed=finding.holds,
        score=float(finding.holds) if finding.score is None else finding.score,
        expected=f"to satisfy {name}",
        actual=as_text(value),
        reason=finding.reason,
    )
    return Handle(results, result, None if finding.score is None else "own")


def _finding(answer: object) -> Finding:
    if inspect.iscoroutine(answer):
        answer.close()
        raise TypeError("`check` takes a plain function. Await yours first, and check what it gives")
    if isinstance(answer, tuple):  # `(False, "why")` is true to Python
        raise TypeError('a check cannot give a tuple. Give {"pass": ..., "score": ..., "detail": ...}')
    if isinstance(answer, float):
        answer = {"pass": answer >= 0.5, "score": answer}
    if not isinstance(answer, Mapping):
        return Finding(bool(answer))
    score, detail = answer.get("score"), answer.get("detail")
    if score is not None and not math.isfinite(score):
        raise ValueError(f"a check gave the score {score}")
    reason = detail and as_text(detail)
    return Finding(bool(answer["pass"]), score=None if score is None else float(score), reason=reason)
