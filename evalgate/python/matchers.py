"""What `t.check` takes: the YAML text checks under their Python names, or any function."""

import inspect
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any

from pydantic import ValidationError

from evalgate.base.frozen import frozen
from evalgate.base.json_values import as_text, digest_of
from evalgate.base.records import CheckResult
from evalgate.base.text import UniqueNames
from evalgate.checks import evaluation
from evalgate.checks.assertion import Assertion
from evalgate.checks.check import PASS_MARK, Check, Finding, Missed, Scale, Subject
from evalgate.python.handle import Handle

_RESULTS = 'Give true or false, a score, or {"pass": ..., "score": ..., "detail": ...}'
_INLINE_FLAGS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x", re.ASCII: "a"}


@frozen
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
        prefix = f"(?{flags})" if flags else ""
        pattern = prefix + pattern.pattern
    return Matcher("matches", pattern, ignore_case)


def make_check(
    ids: UniqueNames, kind: str, expected: Any, line: int, arguments: dict[str, Any] | None = None, **modifiers: Any
) -> Check:
    """The check that YAML would spell with the same names. Raises ValueError for an empty expected value."""
    given = {name: value for name, value in modifiers.items() if value}
    try:
        spec = Assertion.model_validate({kind: None, **given})
    except ValidationError as error:
        details = error.errors()[0]
        key = details["loc"][0] if details["loc"] else kind
        raise ValueError(f"`{key}`: {details['msg']}") from None
    prepared = evaluation.prepare(spec, expected)
    # Its id comes from what it asks, and not from its place as in YAML: code that branches makes other checks in each
    # attempt.
    digest = digest_of(as_text([kind, expected, arguments, given]))[:8]
    return Check(spec, prepared, arguments, line=line, id=ids.take(f"{spec.score_name}:{digest}"))


def record_check(results: list[CheckResult], check: Check, grade: Callable[[Check], CheckResult]) -> Handle:
    """Records a check that needs no judge."""

    def regrade(modifiers: dict[str, Any]) -> CheckResult:
        return grade(replace(check, spec=check.spec.model_copy(update=modifiers)))

    return Handle(results, grade(check), check.spec.type.scale, regrade)


def record_matcher(
    results: list[CheckResult], ids: UniqueNames, matcher: Matcher, value: Any, name: str | None, turn: int, line: int
) -> Handle:
    """Records whether a value fits a matcher."""
    subject = Subject((), value, is_json=not isinstance(value, str))

    def grade(check: Check) -> CheckResult:
        try:
            if value is None and not check.spec.type.compares_whole:
                raise Missed("the value is None, which has no text")
            finding = evaluation.run_test(check, subject)
            return evaluation.apply_modifiers(check, turn, replace(finding, actual=subject.text))
        except Missed as cause:
            return evaluation.without_finding(check, turn, cause).model_copy(update={"actual": subject.text})

    check = make_check(ids, matcher.kind, matcher.expected, line, name=name, ignore_case=matcher.ignore_case)
    return record_check(results, check, grade)


def record_function(
    results: list[CheckResult],
    ids: UniqueNames,
    function: Callable[[Any], object],
    value: Any,
    name: str | None,
    turn: int,
    line: int,
) -> Handle:
    """Records what a function makes of a value."""
    finding = finding_in(function(value))
    if not name:
        function_name = getattr(function, "__name__", "")
        name = function_name if function_name.isidentifier() else "check"
    scale: Scale | None = None
    score = float(finding.holds)
    if finding.score is not None:
        scale = "own"
        score = finding.score
    result = CheckResult(
        id=ids.take(name),
        kind="check",
        name=name,
        turn=turn,
        line=line,
        passed=finding.holds,
        score=score,
        expected=f"to satisfy {name}",
        actual=as_text(value),
        reason=finding.reason,
    )
    return Handle(results, result, scale)


def finding_in(answer: object) -> Finding:
    """Reads what a team's check returned. Truthiness is not enough, since "FAIL" and `(False, "why")` are truthy."""
    if inspect.iscoroutine(answer):
        answer.close()
        raise TypeError("`check` takes a plain function. Await yours first, and check what it gives")
    if _is_truth(answer):
        return Finding(bool(answer))
    if isinstance(answer, Real | Decimal):
        return Finding(_score(answer) >= PASS_MARK, score=_score(answer))
    if not isinstance(answer, Mapping):
        raise TypeError(f"a check cannot give a {type(answer).__name__}. {_RESULTS}")
    verdict = answer.get("pass", "missing")
    if not (_is_truth(verdict) or (isinstance(verdict, int) and verdict in (0, 1))):
        raise TypeError(f"a check's `pass` must be true or false. {_RESULTS}")
    score = answer.get("score")
    if score is not None:
        score = _score(score)
    detail = answer.get("detail")
    if detail:
        detail = as_text(detail)
    return Finding(bool(verdict), score=score, reason=detail)


def _is_truth(value: object) -> bool:
    return value is None or isinstance(value, re.Match) or type(value).__name__ in ("bool", "bool_")  # NumPy's too


def _score(value: object) -> float:
    if not (isinstance(value, Real | Decimal) and math.isfinite(value)):
        raise ValueError(f"a check gave the score {value!r}, which is no finite number")
    return float(value)
