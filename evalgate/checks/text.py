"""Checks on the text of a reply."""

import re
from decimal import Decimal
from typing import Any

from evalgate.base.cpu_limit import bounded_time
from evalgate.base.json_values import as_text, parse_json, same_json
from evalgate.checks.check import PICKS, TAKES_LIST, AnyJson, Check, Finding, Subject, local_check, one_text, quoted

_NUMBER = re.compile(r"[-+]?(?:(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")


def folded(check: Check, value: Any) -> Any:
    """A text, or the texts in a JSON value, as `ignore_case` compares them."""
    if not check.spec.ignore_case:
        return value
    if isinstance(value, dict):
        return {key: folded(check, item) for key, item in value.items()}
    if isinstance(value, list):
        return [folded(check, item) for item in value]
    return value.casefold() if isinstance(value, str) else value


def parse_number(value: Any) -> Decimal | None:
    text = as_text(value).strip().replace("\u2212", "-")
    return Decimal(text.replace(",", "")) if len(text) < 1000 and _NUMBER.fullmatch(text) else None


@local_check(lambda check: f"to contain {quoted(check.expected)}", modifiers=PICKS, scale="count")
def contains(check: Check, subject: Subject) -> Finding:
    """The reply holds this text."""
    times = folded(check, subject.text).count(folded(check, check.expected))
    return Finding(times > 0, times)


def _absent(check: Check, subject: Subject) -> list[str]:
    text = folded(check, subject.text)
    return [item for item in check.expected if folded(check, item) not in text]


@local_check(lambda check: f"to contain any of {quoted(*check.expected)}", modifiers=PICKS, scale="count", **TAKES_LIST)
def contains_any(check: Check, subject: Subject) -> Finding:
    """The reply holds one of these texts."""
    found = len(check.expected) - len(_absent(check, subject))
    return Finding(found > 0, found)


@local_check(lambda check: f"to contain all of {quoted(*check.expected)}", modifiers=PICKS, scale="share", **TAKES_LIST)
def contains_all(check: Check, subject: Subject) -> Finding:
    """The reply holds all of these texts."""
    absent = _absent(check, subject)
    share = (len(check.expected) - len(absent)) / len(check.expected)
    return Finding(not absent, share, reason=f"missing {quoted(*absent)}" if absent else None)


def _describe_equals(check: Check) -> str:
    return f"to equal {quoted(as_text(check.expected))}"


@local_check(_describe_equals, written_as=AnyJson, prepare=lambda value: value, modifiers=PICKS)
def equals(check: Check, subject: Subject) -> Finding:
    """The reply is this text (both trimmed) or JSON value."""
    expected, actual = check.expected, subject.value
    if isinstance(actual, str) and isinstance(expected, bool):  # `True` in a file and `true` in a reply
        return Finding(actual.strip().lower() == as_text(expected))
    if isinstance(actual, str) and not isinstance(expected, dict | list):
        return Finding(folded(check, actual.strip()) == folded(check, as_text(expected).strip()))
    try:  # one side is JSON, so the other is read as JSON too
        actual = actual if subject.is_json else parse_json(actual)
        expected = parse_json(expected) if isinstance(expected, str) else expected
    except ValueError:
        return Finding(False, reason="one side is JSON and the other is not")
    return Finding(same_json(folded(check, actual), folded(check, expected)))


def compile_regex(pattern: str, ignore_case: bool = False) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.IGNORECASE if ignore_case else 0)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"`{pattern}` is not a valid regular expression: {error}. Escape it with `\\`") from None


def _a_regex(value: Any) -> str:
    return compile_regex(one_text(value)).pattern


@local_check(lambda check: f"to match /{check.expected}/", prepare=_a_regex, modifiers=PICKS, scale="count")
def matches(check: Check, subject: Subject) -> Finding:
    """This regular expression is found in the reply."""
    pattern = compile_regex(check.expected, check.spec.ignore_case)
    with bounded_time():
        if not check.spec.bounded:
            return Finding(pattern.search(subject.text) is not None)
        times = sum(1 for _ in pattern.finditer(subject.text))
    return Finding(times > 0, times)


def a_number(value: Any) -> Decimal:
    parsed = parse_number(value)
    if parsed is None:
        raise ValueError(f"`{as_text(value)}` is not a number. Write it like 1200.5 or 1,200.5")
    return parsed


def _describe_number(check: Check) -> str:
    return f"to be the number {check.expected}" + (f" ± {check.spec.tolerance:g}" if check.spec.tolerance else "")


@local_check(_describe_number, written_as=AnyJson, prepare=a_number, modifiers=PICKS | {"tolerance"})
def number(check: Check, subject: Subject) -> Finding:
    """The reply is this number."""
    found = parse_number(subject.value)
    if found is None:
        hint = "" if check.spec.extract or check.spec.json_path else "; `extract` can pick one out of a sentence"
        return Finding(False, reason=f"not a number{hint}")
    return Finding(abs(found - check.expected) <= Decimal(str(check.spec.tolerance or 0)))


@local_check(
    lambda check: "to finish its reply" if check.expected else "to be cut short", written_as=bool | None, prepare=bool
)
def succeeded(check: Check, subject: Subject) -> Finding:
    """The turn ended, and the model was not cut short."""
    cause = next((turn.cut_short for turn in subject.turns if turn.cut_short), None)
    return Finding((cause is None) == check.expected, reason=cause and f"the model stopped early: {cause}")
