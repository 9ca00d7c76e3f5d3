"""JSON values as datasets and agents give them: their text form, their equality and their digests."""

import hashlib
import json
import math
from typing import Any, NoReturn

from evalgate.base import limits

# Stored ids rest on digests, so this spelling never changes.
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=str)


class Spelled:
    """A number that is still `007` or `1.10` where text is wanted."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling

    def __str__(self) -> str:
        return self.spelling


class SpelledInt(Spelled, int): ...


class SpelledFloat(Spelled, float): ...


def as_text(value: object) -> str:
    if isinstance(value, str | Spelled):
        return str(value)
    return json.dumps(value, ensure_ascii=False, default=str)


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _finite(spelling: str) -> float:
    number = float(spelling)
    if not math.isfinite(number):
        _refuse_constant(spelling)
    return number


_TOO_DEEP = f"it is nested deeper than the limit of {limits.NESTING} levels"
_DECODER = json.JSONDecoder(parse_constant=_refuse_constant, parse_float=_finite, strict=False)


def parse_json(text: str, decoder: json.JSONDecoder = _DECODER) -> Any:
    """Parse untrusted JSON. Raises ValueError, also for NaN and for nesting past the limit."""
    try:
        value = decoder.decode(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if text.count("[") + text.count("{") > limits.NESTING and _deeper_than(value, limits.NESTING):
        raise ValueError(_TOO_DEEP)
    return value


def _deeper_than(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_deeper_than(child, levels - 1) for child in children)


def same_json(left: object, right: object) -> bool:
    """Equality as JSON has it: `true` is not 1, while 1 is 1.0."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same_json(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same_json, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and left == right


def canonical_json(value: object) -> bytes:
    """One spelling for each JSON value: sorted keys, no spaces, ASCII only."""
    return _CANONICAL.encode(value).encode()


def digest_of(value: object) -> str:
    return hashlib.sha256(canonical_json(value)).hexdigest()
