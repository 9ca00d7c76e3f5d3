"""When two texts or values count as the same, and when they only look or mean the same."""

import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from typing import Any

from evalgate.base.json_values import as_text, parse_json
from evalgate.checks.check import Check

_NUMBER = re.compile(r"[-+]?(?:(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_PLAIN_FORMS = {
    " ": "\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000",
    "'": "‘’‚‛ʼ′",
    '"': "“”„‟″",
    "-": "\u2010\u2011\u2012\u2013\u2212",
    "": "\xad\u200b\u200c\u200d\u2060\ufeff",
}
_LOOK_ALIKES: dict[int, str] = {}  # a table for `str.translate`
for _plain_form, _characters in _PLAIN_FORMS.items():
    _LOOK_ALIKES |= dict.fromkeys(map(ord, _characters), _plain_form)
_ESCAPES = re.compile(r"""(?:\\u[0-9a-fA-F]{4}|\\["/nt\\])+""")


def parse_number(value: Any) -> Decimal | None:
    text = as_text(value).strip().replace("\u2212", "-")
    if len(text) >= 1000 or not _NUMBER.fullmatch(text):
        return None
    return Decimal(text.replace(",", ""))


def composed(text: str) -> str:
    """The text in Unicode's composed form, NFC."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text)


def plain(text: str) -> str:
    """The text without look-alike characters, and without the escapes of a reply that is JSON."""
    unescaped = _ESCAPES.sub(lambda escapes: parse_json(f'"{escapes[0]}"'), text)
    return composed(unescaped).translate(_LOOK_ALIKES)


def folded(check: Check, text: str) -> str:
    """A text as this check compares it."""
    # A text with no letter or digit is about those very characters, as a ban on curly quotes is.
    if check.loose and any(map(str.isalnum, text)):
        text = plain(text)
    if check.spec.ignore_case:
        text = text.casefold()
    return composed(text)


def folded_json(check: Check, value: Any) -> Any:
    """A JSON value as this check compares it. Loosely, 42, "42" and [42] are one, and JSON in a text is read."""
    if check.loose and isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError):
            return folded_json(check, parse_json(value))
    if isinstance(value, dict):
        return {composed(key): folded_json(check, item) for key, item in value.items()}
    if isinstance(value, list):
        items = [folded_json(check, item) for item in value]
        if check.loose and len(items) == 1:
            return items[0]
        return items
    if check.loose:
        return _loose_scalar(check, value)
    if isinstance(value, str):
        return folded(check, value)
    return value


def _loose_scalar(check: Check, value: Any) -> Decimal | str:
    number = parse_number(value)
    if number is not None:
        return number
    text = as_text(value).strip()
    if text in ("True", "False"):
        return text.lower()
    return folded(check, text)


def difference(*texts: str) -> str:
    """Why texts that match loosely do not match exactly."""
    look_alikes = sorted({character for character in "".join(texts) if ord(character) in _LOOK_ALIKES})
    if not look_alikes:
        return "it differs only in type or encoding"
    names = ", ".join(f"U+{ord(character):04X} {unicodedata.name(character).lower()}" for character in look_alikes[:3])
    return f"it differs only in a look-alike character ({names})"
