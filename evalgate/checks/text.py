"""Checks on the text of a reply."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from evalgate.base.json_values import as_text, parse_json, same_json
from evalgate.base.time_limits import bounded_time
from evalgate.checks.check import (
    PICKS,
    SEARCHES,
    TAKES_LIST,
    AnyJson,
    Check,
    Finding,
    Missed,
    Subject,
    Ungradable,
    local_check,
    one_text,
    quoted,
)
from evalgate.checks.likeness import composed, folded, folded_json, parse_number, plain

_A_NUMBER = r"(-?[0-9][0-9,]*(?:\.[0-9]+)?)"
_IN_A_FENCE = r"(?s)```(?:json)?(.*?)```"
_IN_PROSE = r"(?s)(\{.*\})"
_LOOKS_AHEAD = re.compile(r"(?<!\\)\$|\\Z|\(\?!")  # more text can undo a match of such a pattern
_HAS_WORD = re.compile(r"(?<!\\)[^\W_]|\\[dw]")
_IN_A_WORD = re.compile(r"(?<=\w)[^\w\0-\x7f](?=\w)")


@local_check(lambda check: f"to contain {quoted(check.expected)}", scale="count", **SEARCHES)
def contains(check: Check, subject: Subject) -> Finding:
    """The reply holds this text."""
    times = folded(check, subject.text).count(folded(check, check.expected))
    return Finding(times > 0, times)


def _absent(check: Check, subject: Subject) -> list[str]:
    text = folded(check, subject.text)
    return [item for item in check.expected if folded(check, item) not in text]


@local_check(lambda check: f"to contain any of {quoted(*check.expected)}", scale="count", **SEARCHES, **TAKES_LIST)
def contains_any(check: Check, subject: Subject) -> Finding:
    """The reply holds one of these texts."""
    present = len(check.expected) - len(_absent(check, subject))
    return Finding(present > 0, present)


@local_check(lambda check: f"to contain all of {quoted(*check.expected)}", scale="share", **SEARCHES, **TAKES_LIST)
def contains_all(check: Check, subject: Subject) -> Finding:
    """The reply holds all of these texts."""
    absent = _absent(check, subject)
    share = (len(check.expected) - len(absent)) / len(check.expected)
    if absent:
        return Finding(False, share, reason=f"missing {quoted(*absent)}")
    return Finding(True, share)


def _describe_equals(check: Check) -> str:
    return f"to equal {quoted(as_text(check.expected))}"


@local_check(
    _describe_equals,
    written_as=AnyJson,
    prepare=lambda value: value,
    modifiers=PICKS,
    detects_near_misses=True,
    compares_whole=True,
)
def equals(check: Check, subject: Subject) -> Finding:
    """The reply is this text (both trimmed) or JSON value."""
    expected, actual = check.expected, subject.value
    if isinstance(actual, str) and isinstance(expected, bool):  # `True` in a file and `true` in a reply
        return Finding(actual.strip().lower() == as_text(expected))
    if isinstance(actual, str) and not isinstance(expected, dict | list):
        return Finding(folded(check, actual.strip()) == folded(check, as_text(expected).strip()))
    try:  # one side is JSON, so the other is read as JSON too
        if not subject.is_json:
            actual = parse_json(actual)
        if isinstance(expected, str):
            expected = parse_json(expected)
    except ValueError:
        refuse_wrapped_json(subject.text)
        return Finding(False, reason="one side is JSON and the other is not")
    return Finding(same_json(folded_json(check, actual), folded_json(check, expected)))


def compile_regex(pattern: str, ignore_case: bool = False) -> re.Pattern[str]:
    flags = re.IGNORECASE if ignore_case else re.NOFLAG
    try:
        return re.compile(pattern, flags)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"`{pattern}` is not a valid regular expression: {error}. Escape it with `\\`") from None


def _a_regex(value: Any) -> str:
    return compile_regex(one_text(value)).pattern


@local_check(
    lambda check: f"to match /{check.expected}/",
    prepare=_a_regex,
    scale="count",
    modifiers=PICKS,
    detects_near_misses=True,
    irreversible_finding=True,
    is_reversible=lambda check: bool(_LOOKS_AHEAD.search(check.expected)),
)
def matches(check: Check, subject: Subject) -> Finding:
    """This regular expression is found in the reply."""
    pattern = check.expected
    text = subject.text
    # Outside a word, a look-alike or a line break may be the very thing that is looked for.
    if check.loose and _HAS_WORD.search(pattern):
        pattern = _IN_A_WORD.sub(lambda match: re.escape(plain(match[0])), pattern)
        text = plain(text)
    normalized = composed(pattern), composed(text)
    with bounded_time():
        times = _count_matches(check, *normalized)
        if normalized != (pattern, text):  # as they came, too: a pattern may name a combining mark
            times = max(times, _count_matches(check, pattern, text))
    return Finding(times > 0, times)


def _count_matches(check: Check, pattern: str, text: str) -> int:
    """Stops at the first match unless the check has bounds."""
    regex = compile_regex(pattern, check.spec.ignore_case)
    if check.spec.bounded:
        return sum(1 for _ in regex.finditer(text))
    return 1 if regex.search(text) else 0


def a_number(value: Any) -> Decimal:
    parsed = parse_number(value)
    if parsed is None:
        raise ValueError(f"`{as_text(value)}` is not a number. Write it like 1200.5 or 1,200.5")
    return parsed


def _describe_number(check: Check) -> str:
    if check.spec.tolerance:
        return f"to be the number {check.expected} ± {check.spec.tolerance:g}"
    return f"to be the number {check.expected}"


@local_check(_describe_number, written_as=AnyJson, prepare=a_number, modifiers=PICKS | {"tolerance"})
def number(check: Check, subject: Subject) -> Finding:
    """The reply is this number."""
    actual = parse_number(subject.value)
    if actual is None:
        if check.spec.extract or check.spec.json_path:
            raise Missed("not a number")
        raise Missed(f"not a number; to pick the last one out, add extract: '{_A_NUMBER}'")
    tolerance = Decimal(str(check.spec.tolerance or 0))
    return Finding(abs(actual - check.expected) <= tolerance)


def _describe_succeeded(check: Check) -> str:
    return "to finish its reply" if check.expected else "to be cut short"


@local_check(
    _describe_succeeded,
    written_as=bool | None,
    prepare=bool,
    irreversible_finding=False,
    is_reversible=lambda check: not check.expected,  # a later turn may yet be cut short
)
def succeeded(check: Check, subject: Subject) -> Finding:
    """The turn ended, and the model was not cut short."""
    for turn in subject.turns:
        if turn.cut_short:
            return Finding(not check.expected, reason=f"the model stopped early: {turn.cut_short}")
    for turn in subject.turns:
        if turn.unknown_ending:
            advice = "Have the server send `stop` for a whole reply, or remove the check"
            raise Ungradable(f"the reply ended with an unknown finish reason `{turn.unknown_ending}`. {advice}")
    return Finding(check.expected)


def refuse_wrapped_json(text: str) -> None:
    """Raises Missed for JSON in a fence or a sentence: it is there, so a ban must not pass for want of reading it."""
    candidates = []  # each with the `extract` that would pick it
    fences = text.split("```")
    if len(fences) > 2:
        candidates.append((fences[1].removeprefix("json"), _IN_A_FENCE))
    if "{" in text:
        candidates.append((text[text.find("{") : text.rfind("}") + 1], _IN_PROSE))
    for inner, pattern in candidates:
        with suppress(ValueError):
            parse_json(inner)
            if inner.strip() != text.strip():
                raise Missed(f"its JSON stands inside other text; add extract: '{pattern}'")
