"""JSON Schema's formats. jsonschema passes most of them unchecked, unless a dozen more packages are installed."""

import re
from datetime import date
from functools import cache, partial

from jsonschema import Draft202012Validator, FormatChecker

_TIME = r"([01][0-9]|2[0-3]):[0-5][0-9]:([0-5][0-9]|60)(\.[0-9]+)?([Zz]|[+-]([01][0-9]|2[0-3]):[0-5][0-9])"
_DAYS = r"([0-9]+Y)?([0-9]+M)?([0-9]+D)?"
_HOURS = r"T(?=[0-9])([0-9]+H)?([0-9]+M)?([0-9]+(\.[0-9]+)?S)?"
_LABEL = r"(?!-)[A-Za-z0-9-]{1,63}(?<!-)"
_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]*:"
_IN_URI = r"[A-Za-z0-9._~:/?#\[\]@!$&'()*+,;=-]|%[0-9A-Fa-f]{2}"
_IN_IRI = rf"{_IN_URI}|[^\x00-\x9f]"
_POINTER = r"(/([^~/]|~[01])*)*"
_PATTERNS = {
    "time": _TIME,
    "duration": rf"P(?=.)([0-9]+W|{_DAYS}({_HOURS})?)",
    "hostname": rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*",
    "uri": rf"{_SCHEME}({_IN_URI})*",
    "uri-reference": rf"({_IN_URI})*",
    "iri": rf"{_SCHEME}({_IN_IRI})*",
    "iri-reference": rf"({_IN_IRI})*",
    "uri-template": rf"({_IN_IRI}|\{{[^{{}}\s]+\}})*",
    "json-pointer": _POINTER,
    "relative-json-pointer": rf"(0|[1-9][0-9]*)(#|{_POINTER})",
}


@cache
def format_checker() -> FormatChecker:
    checker = FormatChecker(())
    checker.checkers = dict(Draft202012Validator.FORMAT_CHECKER.checkers)
    checker.checks("date-time", raises=ValueError)(_is_date_time)
    for name, pattern in _PATTERNS.items():
        checker.checks(name)(partial(_fits, pattern))
    return checker


def _fits(pattern: str, value: object) -> bool:
    """A format says nothing of a value that is not text."""
    return not isinstance(value, str) or re.fullmatch(pattern, value) is not None


def _is_date_time(value: object) -> bool:
    if isinstance(value, str):
        date.fromisoformat(value[:10])  # raises for a day that the month lacks
    return _fits(rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}[Tt]{_TIME}", value)
