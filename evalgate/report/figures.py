"""Numbers as every output shows them."""

from evalgate.base import text

UNKNOWN = "–"


def seconds(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    if value < 1:
        return f"{value * 1000:.0f} ms"
    return f"{value:.1f} s" if value < 120 else f"{value / 60:.0f} min"


def dollars(value: float | None) -> str:
    return UNKNOWN if value is None else text.dollars(value)


def percent(value: float | None) -> str:
    return UNKNOWN if value is None else text.percent(value)


def number(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    digits = ",.0f" if abs(value) >= 100 else ".2f" if abs(value) >= 0.01 or not value else ".2g"
    return format(value, digits)


def retries(count: int) -> str:
    return f"{count:,} {'retry' if count == 1 else 'retries'}"
