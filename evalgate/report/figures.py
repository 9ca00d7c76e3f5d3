"""Numbers as every output shows them."""

UNKNOWN = "–"


def seconds(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    if value < 1:
        return f"{value * 1000:.0f} ms"
    return f"{value:.1f} s" if value < 120 else f"{value / 60:.0f} min"


def dollars(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return f"${value:,.2f}" if abs(value) >= 0.1 else f"${value:.4f}"


def percent(value: float | None) -> str:
    """Never 100% for less than all, nor 0% for more than none."""
    if value is None:
        return UNKNOWN
    shown = min(max(value, 0.001), 0.999) if 0 < value < 1 else value
    return f"{shown:.1%}".replace(".0%", "%")


def number(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    digits = ",.0f" if abs(value) >= 100 else ".2f" if abs(value) >= 0.01 or not value else ".2g"
    return format(value, digits)


def retries(count: int) -> str:
    return f"{count:,} {'retry' if count == 1 else 'retries'}"
