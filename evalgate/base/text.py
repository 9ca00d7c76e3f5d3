"""Small pieces of wording."""

import textwrap
from collections.abc import Iterable


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def counted(number: int, noun: str) -> str:
    """Such as "1 case" or "1,319 cases"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def joined(separator: str, *parts: str | None) -> str:
    """The parts that are not empty."""
    return separator.join(filter(None, parts))


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def shortened(said: str) -> str:
    """One line, cut between words, so that no half of a secret is left for the redactor to miss."""
    return textwrap.shorten(said, 600, placeholder=" …", break_long_words=False, break_on_hyphens=False).rstrip(".")
