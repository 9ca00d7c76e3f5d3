"""`at_least` and `at_most`."""

from evalgate.checks.check import Scale


def within(measure: float, least: float | None, most: float | None) -> bool:
    return (least is None or measure >= least) and (most is None or measure <= most)


def bounds_in_words(least: float | None, most: float | None) -> list[str]:
    return [f"{words} {bound:g}" for words, bound in (("at least", least), ("at most", most)) if bound is not None]


def check_bounds(name: str, scale: Scale | None, least: float | None, most: float | None, *, soft: bool) -> None:
    """Raises ValueError for bounds that nothing can meet, or that a gate cannot miss."""
    if scale == "own" or (least, most) == (None, None):
        return
    if least is not None and most is not None and least > most:
        raise ValueError(f"`at_least: {least:g}` is above `at_most: {most:g}`, so nothing can pass. Swap them")
    on_shares = scale != "count"
    gives = f"`{name}` gives {'a score from 0 to 1' if on_shares else 'a count'}"
    if (most or 0) < 0 or (on_shares and (least or 0) > 1):
        raise ValueError(f"{gives}, so nothing can pass this bound. Choose one on that scale")
    if (least or 0) <= 0 and (most is None or (on_shares and most >= 1)) and not soft:
        raise ValueError(f"{gives}, so this bound cannot fail. Tighten it, or add `soft: true`")
