"""Grades one check. The modifiers are applied here, once, for every type of check."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evalgate.base.cpu_limit import TooSlow
from evalgate.base.json_values import as_text, is_blank
from evalgate.base.records import CheckResult, Turn
from evalgate.base.text import clip, joined
from evalgate.checks.assertion import Assertion, bounds_in_words, within
from evalgate.checks.check import Check, Finding, Missed, Subject, Transcript, Ungradable
from evalgate.checks.likeness import difference
from evalgate.checks.picking import pick
from evalgate.checks.tools import summarize

_LOOKS_AHEAD = re.compile(r"(?<!\\)\$|\\Z|\(\?!")  # so more text can unmatch it
_LONGEST_ACTUAL = 2000  # of a context or a result, which the turn holds whole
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
        whole = conclude(check, turn, find(check, subject), subject)
        return next(_broken_by_a_part(check, turn, subject), whole) if whole.passed else whole
    except NO_FINDING as cause:
        found = without_finding(check, turn, cause)
        return found if check.spec.of == "reply" else found.model_copy(update={"actual": "nothing to check"})


def _broken_by_a_part(check: Check, turn: int, subject: Subject) -> Iterator[CheckResult]:
    """A ban holds for each call or document by itself, and not only for all of them as one text."""
    is_ban = check.spec.negate and not check.spec.bounded
    for part in subject.parts or () if is_ban else ():
        for piece in (part, *part) if isinstance(part, list) else (part,):
            alone = Subject(subject.turns, piece, is_json=not isinstance(piece, str) or subject.is_json)
            with suppress(Missed):
                if not (found := conclude(check, turn, find(check, alone), alone)).passed:
                    yield found


def find(check: Check, subject: Subject) -> Finding:
    test = check.spec.type.test
    if test is None:
        key = "embeddings" if check.spec.type.grader == "embeddings" else "judge"
        missing = "model for embeddings" if key == "embeddings" else key
        raise Ungradable(f"there is no {missing}. Add `{key}: {{url: ..., model: ...}}`")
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
        for seen in (answered,) if "extract" in spec.type.modifiers and not spec.reads_calls else (turns, answered):
            in_reach = seen and (spec.scope == "conversation" or turn < len(seen))
            if in_reach and (found := _grade_on(one_sided, seen, turn)).passed is False:
                reason = joined("; ", found.reason, "seen in a try that then broke off")
                return found.model_copy(update={"expected": describe(check), "reason": reason})
    return None


def _fails_for_good(check: Check) -> bool:
    spec = check.spec
    looks_ahead = spec.kind == "matches" and _LOOKS_AHEAD.search(check.expected)
    if (
        spec.type.lasts is None
        or spec.extract
        or spec.json_path
        or looks_ahead
        or check.expected is False
        or spec.order == "exact"
    ):
        return False
    # What is counted only grows.
    return (spec.at_most is None) == spec.negate if spec.bounded else spec.type.lasts == spec.negate


def without_finding(check: Check, turn: int, cause: Exception) -> CheckResult:
    if isinstance(cause, Missed):
        return result(check, turn, passed=False, score=0.0, reason=str(cause))
    return result(check, turn, passed=None, reason=str(cause))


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
    if subject and spec.of == "arguments":  # their values may be a customer's
        actual, reason = summarize(subject), None
    elif subject and spec.of != "reply":
        actual = clip(subject.text, _LONGEST_ACTUAL)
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
        expected_arguments=_expected_arguments(check),
        line=check.line,
        **outcome,
    )


def _expected_arguments(check: Check) -> Any:
    if check.spec.of == "arguments":
        return check.spec.type.describe(check)
    if check.spec.kind == "tool_sequence":
        return [each.arguments for each in check.expected] if any(each.arguments for each in check.expected) else None
    return check.arguments if check.spec.kind == "called_tool" else None


def describe(check: Check) -> str:
    """Completes "expected ...", as in: not to contain "sorry" (ignoring case)."""
    spec = check.spec
    details = [
        *bounds_in_words(spec.at_least, spec.at_most),
        spec.of != "reply" and f"in the {spec.of.replace('_', ' ')}{f' of {spec.tool}' if spec.tool else ''}",
        spec.json_path and f"at {spec.json_path}",
        spec.ignore_case and "ignoring case",
        spec.scope == "conversation" and "in the whole conversation",
    ]
    shown = ", ".join(detail for detail in details if detail)
    wanted = f"to pass `{spec.kind}`" if spec.of == "arguments" else spec.type.describe(check)
    return f"{'not ' if spec.negate else ''}{wanted}{f' ({shown})' if shown else ''}"
