"""What `t.check` takes: the YAML text checks under their Python names, or any function."""

import inspect
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from evalgate.checks import grading
from evalgate.checks.finding import Finding, Subject
from evalgate.checks.spec import Assertion, Check
from evalgate.model import CheckResult
from evalgate.values import as_text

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


def apply(
    matcher: Matcher | Callable[[Any], object], value: Any, name: str | None, turn: int, line: int
) -> CheckResult:
    if isinstance(matcher, Matcher):
        check = make_check(matcher.kind, matcher.expected, line, name=name, ignore_case=matcher.ignore_case)
        finding = grading.LOCAL_KINDS[matcher.kind].test(check, Subject((), value, is_json=not isinstance(value, str)))
        return grading.conclude(check, turn, finding).model_copy(update={"actual": as_text(value)})
    finding = _finding(matcher(value))
    own_name = getattr(matcher, "__name__", "")
    name = name or (own_name if own_name.isidentifier() else "check")
    return CheckResult(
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
    return Finding(
        bool(answer["pass"]), score=None if score is None else float(score), reason=detail and as_text(detail)
    )
