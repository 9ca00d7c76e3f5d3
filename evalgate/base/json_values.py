"""JSON values as datasets and agents give them, and their text form."""

import json
import math
from typing import Any, NoReturn, Self

from evalgate.base import limits


class SpelledInt(int):
    """A number that is still `007` where text is wanted."""

    spelling: str

    @classmethod
    def of(cls, value: int, spelling: str) -> Self:
        number = cls(value)
        number.spelling = spelling
        return number

    def __str__(self) -> str:
        return self.spelling


class SpelledFloat(float):
    """A number that is still `1.10` where text is wanted."""

    spelling: str

    @classmethod
    def of(cls, spelling: str) -> Self:
        number = cls(spelling)
        number.spelling = spelling
        return number

    def __str__(self) -> str:
        return self.spelling


def as_text(value: object) -> str:
    if isinstance(value, str | SpelledInt | SpelledFloat):
        return str(value)
    return json.dumps(value, ensure_ascii=False, default=str)


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _finite(spelling: str) -> float:
    number = float(spelling)
    return number if math.isfinite(number) else _refuse_constant(spelling)


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant, parse_float=_finite, strict=False)


def parse_json(text: str, decoder: json.JSONDecoder = _DECODER) -> Any:
    """Parse untrusted JSON. Raises ValueError, also for NaN and for nesting past the limit."""
    too_deep = ValueError(f"it is nested deeper than the limit of {limits.NESTING} levels")
    try:
        value = decoder.decode(text)
    except RecursionError:
        raise too_deep from None
    if text.count("[") + text.count("{") > limits.NESTING and _deeper_than(value, limits.NESTING):
        raise too_deep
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
