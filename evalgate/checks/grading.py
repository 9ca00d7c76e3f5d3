"""Grades one check. The modifiers are applied here, once, for every type of check."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evalgate.base.cpu_limit import TooSlow, bounded_time
from evalgate.base.json_values import as_text, is_blank, parse_json
from evalgate.base.records import CheckResult, Turn
from evalgate.base.text import joined
from evalgate.checks.assertion import Assertion, bounds_in_words, within
from evalgate.checks.check import Check, Finding, Missed, Subject, Transcript, Ungradable
from evalgate.checks.likeness import composed, difference
from evalgate.checks.text import compile_regex, refuse_wrapped_json
from evalgate.config import jsonpath

_LOOKS_AHEAD = re.compile(r"(?<!\\)\$|\\Z|\(\?!")  # so more text can unmatch it
NO_FINDING = (Missed, Ungradable, TooSlow, RecursionError)


def prepare(spec: Assertion, expected: Any) -> Any:
    """The expected value as its check uses it. Raises ValueError if it is of no use."""
    if is_blank(expected):
        raise ValueError("the expected value is empty, so it would prove nothing. Fill it in")
    return spec.type.prepare(expected)


def grade(check: Check, transcript: Transcript, turn: int) -> CheckResult:
    """The local grader, for the turn numbered `turn`."""
    if transcript.broken_off and (failure := lasting_failure(check, transcript, turn)):
        return failure
    return _grade_on(check, transcript.turns, turn)


def _grade_on(check: Check, turns: Sequence[Turn], turn: int) -> CheckResult:
    try:
        subject = pick(check, turns, turn)
        return conclude(check, turn, find(check, subject), subject)
    except NO_FINDING as cause:
        return without_finding(check, turn, cause)


def find(check: Check, subject: Subject) -> Finding:
    test = check.spec.type.test
    if test is None:
        raise Ungradable("there is no judge. Add `judge: {url: ..., model: ...}`")
    finding = test(check, subject)
    if not check.spec.type.loosens or _reads_alike(check, subject):
        return finding
    near = test(replace(check, loose=True), subject)
    if near.holds <= finding.holds and (near.measure or 0) <= (finding.measure or 0):
        return finding
    reason = near.reason if check.spec.type.needs == "tools" else difference(subject.text, as_text(check.expected))
    return replace(finding, near=replace(near, reason=reason))


def _reads_alike(check: Check, subject: Subject) -> bool:
    """Whether a loose reading could find nothing more, which is the usual case."""
    if check.spec.type.needs == "tools" or subject.is_json or isinstance(check.expected, dict | list):
        return False
    return subject.text.isascii() and as_text(check.expected).isascii() and "\\" not in subject.text


def lasting_failure(check: Check, transcript: Transcript, turn: int) -> CheckResult | None:
    """The check's failure in a try that broke off, if nothing that was still to come could have undone it."""
    spec = check.spec
    one_sided = check if spec.negate else replace(check, spec=spec.model_copy(update={"at_least": None}))
    for turns in transcript.broken_off if _fails_for_good(check) else ():
        answered = [each for each in turns if not each.unanswered]
        # The unanswered turn has no text, and may lack what a budget adds up.
        for seen in (answered,) if "extract" in spec.type.modifiers else (turns, answered):
            in_reach = seen and (spec.scope == "conversation" or turn < len(seen))
            if in_reach and (found := _grade_on(one_sided, seen, turn)).passed is False:
                reason = joined("; ", found.reason, "seen in a try that then broke off")
                return found.model_copy(update={"expected": describe(check), "reason": reason})
    return None


def _fails_for_good(check: Check) -> bool:
    spec = check.spec
    looks_ahead = spec.kind == "matches" and _LOOKS_AHEAD.search(check.expected)
    if spec.type.lasts is None or spec.extract or spec.json_path or looks_ahead or check.expected is False:
        return False
    # What is counted only grows.
    return (spec.at_most is None) == spec.negate if spec.bounded else spec.type.lasts == spec.negate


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
            last = deque(compile_regex(composed(spec.extract), spec.ignore_case).finditer(composed(value)), maxlen=1)
        if not last or (value := last[0][1 if last[0].re.groups else 0]) is None:
            raise Missed(f"`extract` found nothing for /{spec.extract}/")
    if not spec.json_path:
        return Subject(in_scope, value)
    try:
        found = jsonpath.find(spec.json_path, parse_json(value))
    except ValueError as error:
        refuse_wrapped_json(value)
        raise Missed(f"`json_path` needs JSON: {error}") from None
    if not found:
        raise Missed(f"`json_path` found nothing at {spec.json_path}")
    return Subject(in_scope, found[0] if len(found) == 1 else found, is_json=True)


def conclude(check: Check, turn: int, finding: Finding, subject: Subject | None = None) -> CheckResult:
    """A near miss fails both a check and its `not`."""
    spec, actual, reason = check.spec, finding.actual, finding.reason
    passed = _passes(spec, finding)
    if spec.bounded and finding.measure is not None and finding.score is None:
        reason = f"measured {finding.measure:g}"
    if finding.near and _passes(spec, finding.near) != passed:
        passed, reason = False, finding.near.reason
    if subject and actual is None and (spec.extract or spec.json_path):
        actual = subject.text
    score = float(passed) if finding.score is None else 1 - finding.score if spec.negate else finding.score
    found = {"score": score, "actual": actual, "reason": reason, "usage": finding.usage}
    capped = finding.score is not None and spec.at_most is not None and spec.at_least is None
    return result(check, turn, passed=passed, lower_is_better=capped, **found)


def _passes(spec: Assertion, finding: Finding) -> bool:
    if spec.bounded and finding.measure is not None:
        return within(finding.measure, spec.at_least, spec.at_most) != spec.negate
    return finding.holds != spec.negate


def result(check: Check, turn: int, **outcome: Any) -> CheckResult:
    spec = check.spec
    return CheckResult(
        kind=spec.kind,
        name=spec.score_name,
        turn=turn,
        soft=spec.soft,
        negated=spec.negate,
        whole_conversation=spec.scope == "conversation",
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
