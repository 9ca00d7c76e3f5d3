"""Checks on the text of a reply."""

import re
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from typing import Any

from evalgate.base.cpu_limit import bounded_time
from evalgate.base.json_values import as_text, parse_json, same_json
from evalgate.checks.check import (
    PICKS,
    SEARCHES,
    TAKES_LIST,
    AnyJson,
    Check,
    Finding,
    Missed,
    Subject,
    local_check,
    one_text,
    quoted,
)
from evalgate.checks.likeness import composed, folded, folded_json, parse_number, plain

_A_NUMBER = r"(-?[0-9][0-9,]*(?:\.[0-9]+)?)"
_IN_A_FENCE, _IN_PROSE = r"(?s)```(?:json)?(.*?)```", r"(?s)(\{.*\})"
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
    found = len(check.expected) - len(_absent(check, subject))
    return Finding(found > 0, found)


@local_check(lambda check: f"to contain all of {quoted(*check.expected)}", scale="share", **SEARCHES, **TAKES_LIST)
def contains_all(check: Check, subject: Subject) -> Finding:
    """The reply holds all of these texts."""
    absent = _absent(check, subject)
    share = (len(check.expected) - len(absent)) / len(check.expected)
    return Finding(not absent, share, reason=f"missing {quoted(*absent)}" if absent else None)


def _describe_equals(check: Check) -> str:
    return f"to equal {quoted(as_text(check.expected))}"


@local_check(_describe_equals, written_as=AnyJson, prepare=lambda value: value, modifiers=PICKS, loosens=True)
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
        refuse_wrapped_json(subject.text)
        return Finding(False, reason="one side is JSON and the other is not")
    return Finding(same_json(folded_json(check, actual), folded_json(check, expected)))


def compile_regex(pattern: str, ignore_case: bool = False) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.IGNORECASE if ignore_case else 0)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"`{pattern}` is not a valid regular expression: {error}. Escape it with `\\`") from None


def _a_regex(value: Any) -> str:
    return compile_regex(one_text(value)).pattern


@local_check(lambda check: f"to match /{check.expected}/", prepare=_a_regex, scale="count", **SEARCHES)
def matches(check: Check, subject: Subject) -> Finding:
    """This regular expression is found in the reply."""
    written, text = check.expected, subject.text
    # Outside a word, a look-alike or a line break may be the very thing that is looked for.
    if check.loose and _HAS_WORD.search(written):
        written, text = _IN_A_WORD.sub(lambda found: re.escape(plain(found[0])), written), plain(text)
    # As they came, too: a pattern may name a combining mark.
    readings = dict.fromkeys([(composed(written), composed(text)), (written, text)])
    most = None if check.spec.bounded else 1
    with bounded_time():
        found = (compile_regex(pattern, check.spec.ignore_case).finditer(reply) for pattern, reply in readings)
        times = max(sum(1 for _ in islice(each, most)) for each in found)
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
        picked = check.spec.extract or check.spec.json_path
        raise Missed("not a number" + ("" if picked else f"; to pick the last one out, add extract: '{_A_NUMBER}'"))
    return Finding(abs(found - check.expected) <= Decimal(str(check.spec.tolerance or 0)))


@local_check(
    lambda check: "to finish its reply" if check.expected else "to be cut short",
    written_as=bool | None,
    prepare=bool,
    lasts=False,
)
def succeeded(check: Check, subject: Subject) -> Finding:
    """The turn ended, and the model was not cut short."""
    cause = next((turn.cut_short for turn in subject.turns if turn.cut_short), None)
    return Finding((cause is None) == check.expected, reason=cause and f"the model stopped early: {cause}")


def refuse_wrapped_json(text: str) -> None:
    """Raises Missed for JSON in a fence or a sentence: it is there, so a ban must not pass for want of reading it."""
    start, end, fences = text.find("{"), text.rfind("}"), text.split("```")
    fenced = fences[1].removeprefix("json") if len(fences) > 2 else ""
    for inner, pattern in ((fenced, _IN_A_FENCE), (text[start : end + 1] if start >= 0 else "", _IN_PROSE)):
        with suppress(ValueError):
            parse_json(inner)
            if inner.strip() != text.strip():
                raise Missed(f"its JSON stands inside other text; add extract: '{pattern}'")
