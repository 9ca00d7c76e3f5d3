"""Small pieces of wording."""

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
