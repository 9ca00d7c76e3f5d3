"""Small pieces of wording."""


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def counted(number: int, noun: str) -> str:
    """Such as "1 case" or "1,319 cases"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
