"""Small pieces of wording."""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence

CODE_SPAN = re.compile(r"`([^`]+)`")  # how our messages quote


def clip(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    return text[: length - 1] + "…"


def both_ends(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    half = length // 2
    return f"{text[:half]}\n[…]\n{text[-half:]}"


def with_full_stop(text: str) -> str:
    if text.endswith((".", "?")):
        return text
    return f"{text}."


def counted(number: int, noun: str) -> str:
    """Such as "1 case" or "1,319 cases"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def dollars(value: float) -> str:
    """With more places the smaller it is, up to seven."""
    places = 2 if abs(value) >= 0.1 else 4
    for small in (1e-3, 1e-4, 1e-5):
        if 0 < abs(value) < small:
            places += 1
    return f"${value:,.{places}f}"


def percent(share: float) -> str:
    """Never 100% for less than all, nor 0% for more than none."""
    if 0 < share < 1:
        share = min(max(share, 0.001), 0.999)
    return f"{share:.1%}".replace(".0%", "%")


def percent_rounded_down(share: float) -> str:
    """For a rate that missed its floor, and must not be shown as meeting it."""
    return f"{math.floor(share * 1000) / 1000:.1%}"


def joined(separator: str, *parts: str | None) -> str:
    """The parts that are not empty."""
    return separator.join(filter(None, parts))


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


class UniqueNames:
    """The second of a name becomes `name~2`."""

    def __init__(self) -> None:
        self._copies: Counter[str] = Counter()

    def take(self, name: str) -> str:
        unique = name
        while unique in self._copies:
            self._copies[name] += 1
            unique = f"{name}~{self._copies[name]}"
        self._copies[unique] = 1
        return unique


def unique_names(names: Iterable[str]) -> list[str]:
    taken = UniqueNames()
    return [taken.take(name) for name in names]


def shortened(text: str) -> str:
    """One line, cut between words, so that no half of a secret is left for the redactor to miss."""
    return textwrap.shorten(text, 600, placeholder=" …", break_long_words=False, break_on_hyphens=False).rstrip(".")


def shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    """How many characters, or words, two texts have alike before they first differ."""
    for position, (left, right) in enumerate(zip(one, other, strict=False)):
        if left != right:
            return position
    return min(len(one), len(other))
