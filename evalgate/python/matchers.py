"""What `t.check` takes: the YAML text checks under their Python names, or any function."""

import inspect
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any

from pydantic import ValidationError

from evalgate.base.json_values import as_text
from evalgate.base.records import CheckResult
from evalgate.checks import grading
from evalgate.checks.assertion import Assertion
from evalgate.checks.check import PASS_MARK, Check, Finding, Missed, Subject
from evalgate.python.handle import Handle

_RESULTS = 'Give true or false, a score, or {"pass": ..., "score": ..., "detail": ...}'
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
    try:
        spec = Assertion.model_validate({kind: None, **given})
    except ValidationError as error:
        found = error.errors()[0]
        raise ValueError(f"`{next(iter(found['loc']), kind)}`: {found['msg']}") from None
    return Check(spec, grading.prepare(spec, expected), arguments, line=line)


def graded(results: list[CheckResult], check: Check, grade: Callable[[Check], CheckResult]) -> Handle:
    """Records a check that needs no judge."""

    def regrade(modifiers: dict[str, Any]) -> CheckResult:
        return grade(replace(check, spec=check.spec.model_copy(update=modifiers)))

    return Handle(results, grade(check), check.spec.type.scale, regrade)


def matched(results: list[CheckResult], matcher: Matcher, value: Any, name: str | None, turn: int, line: int) -> Handle:
    subject = Subject((), value, is_json=not isinstance(value, str))

    def grade(check: Check) -> CheckResult:
        try:
            if value is None and matcher.kind != "equals":
                raise Missed("the value is None, which has no text")
            return grading.conclude(check, turn, replace(grading.find(check, subject), actual=subject.text))
        except Missed as cause:
            return grading.without_finding(check, turn, cause).model_copy(update={"actual": subject.text})

    check = make_check(matcher.kind, matcher.expected, line, name=name, ignore_case=matcher.ignore_case)
    return graded(results, check, grade)


def satisfied(
    results: list[CheckResult], function: Callable[[Any], object], value: Any, name: str | None, turn: int, line: int
) -> Handle:
    finding = finding_in(function(value))
    own_name = getattr(function, "__name__", "")
    name = name or (own_name if own_name.isidentifier() else "check")
    result = CheckResult(
        kind="check",
        name=name,
        turn=turn,
        line=line,
        negated=False,
        passed=finding.holds,
        score=float(finding.holds) if finding.score is None else finding.score,
        expected=f"to satisfy {name}",
        actual=as_text(value),
        reason=finding.reason,
    )
    return Handle(results, result, None if finding.score is None else "own")


def finding_in(answer: object) -> Finding:
    """Nothing is taken for true just because Python would: "FAIL" and `(False, "why")` both are."""
    if inspect.iscoroutine(answer):
        answer.close()
        raise TypeError("`check` takes a plain function. Await yours first, and check what it gives")
    if _is_truth(answer):
        return Finding(bool(answer))
    if isinstance(answer, Real | Decimal):
        return Finding(_score(answer) >= PASS_MARK, score=_score(answer))
    if not isinstance(answer, Mapping):
        raise TypeError(f"a check cannot give a {type(answer).__name__}. {_RESULTS}")
    verdict, score, detail = answer.get("pass", "missing"), answer.get("score"), answer.get("detail")
    if not (_is_truth(verdict) or (isinstance(verdict, int) and verdict in (0, 1))):
        raise TypeError(f"a check's `pass` must be true or false. {_RESULTS}")
    return Finding(bool(verdict), score=None if score is None else _score(score), reason=detail and as_text(detail))


def _is_truth(value: object) -> bool:
    return value is None or isinstance(value, re.Match) or type(value).__name__ in ("bool", "bool_")  # NumPy's too


def _score(value: object) -> float:
    if not (isinstance(value, Real | Decimal) and math.isfinite(value)):
        raise ValueError(f"a check gave the score {value!r}, which is no finite number")
    return float(value)
