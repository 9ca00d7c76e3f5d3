"""Small pieces of wording."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from itertools import takewhile
from operator import eq

CODE_SPAN = re.compile(r"`([^`]+)`")  # how our messages quote


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def counted(number: int, noun: str) -> str:
    """Such as "1 case" or "1,319 cases"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(value: float) -> str:
    places = 2 if abs(value) >= 0.1 else 4 + sum(0 < abs(value) < small for small in (1e-3, 1e-4, 1e-5))
    return f"${value:,.{places}f}"


def percent(share: float) -> str:
    """Never 100% for less than all, nor 0% for more than none."""
    shown = min(max(share, 0.001), 0.999) if 0 < share < 1 else share
    return f"{shown:.1%}".replace(".0%", "%")


def joined(separator: str, *parts: str | None) -> str:
    """The parts that are not empty."""
    return separator.join(filter(None, parts))


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def shortened(said: str) -> str:
    """One line, cut between words, so that no half of a secret is left for the redactor to miss."""
    return textwrap.shorten(said, 600, placeholder=" …", break_long_words=False, break_on_hyphens=False).rstrip(".")


def shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    """How many characters, or words, two texts have alike before they first differ."""
    return sum(takewhile(bool, map(eq, one, other)))
