"""How far an eval's verdicts agree with people's labels."""

import math
from collections.abc import Iterator, Mapping

from evalgate.base.records import Agreement
from evalgate.base.text import counted

_Z = 1.959964  # of a 95% interval


def graded(table: Agreement) -> int:
    return table.both_passed + table.both_failed + table.wrongly_passed + table.wrongly_failed


def share(table: Agreement) -> float | None:
    return (table.both_passed + table.both_failed) / graded(table) if graded(table) else None


def _beyond_chance(table: Agreement, agreed: float | None) -> float | None:
    """Null where the labels are all alike, since a check that always says the same would then be perfect."""
    rows, good = graded(table), table.both_passed + table.wrongly_failed
    if agreed is None or good in (0, rows):
        return None
    passed = table.both_passed + table.wrongly_passed
    chance = (good * passed + (rows - good) * (rows - passed)) / rows**2
    return max(-1, (agreed - chance) / (1 - chance))


def kappa(table: Agreement) -> float | None:
    """Cohen's."""
    return _beyond_chance(table, share(table))


def kappa_interval(table: Agreement) -> tuple[float, float] | None:
    """Wilson's interval of the agreement, carried over. Unlike the usual one, it has a width where all rows agree."""
    rows, agreed = graded(table), share(table)
    if agreed is None:
        return None
    centre, scale = agreed + _Z**2 / (2 * rows), 1 + _Z**2 / rows
    reach = _Z * math.sqrt(agreed * (1 - agreed) / rows + _Z**2 / (4 * rows**2))
    low, high = (_beyond_chance(table, min(1, (centre + side * reach) / scale)) for side in (-1, 1))
    return None if low is None or high is None else (low, high)


def in_words(table: Agreement) -> str:
    """Such as "91% of 200 labels, kappa 0.71"."""
    found = kappa(table)
    return f"{share(table) or 0:.0%} of {counted(graded(table), 'label')}" + (
        "" if found is None else f", kappa {found:.2f}"
    )


def distrust(tables: Mapping[str, Agreement], least: float) -> Iterator[str]:
    """Why the checks have not earned a verdict."""
    for eval_id, table in tables.items():
        whose, found = f"the checks of `{eval_id}`", kappa(table)
        if table.ungraded:
            yield f"{whose} left {counted(table.ungraded, 'labelled row')} ungraded, so `min_kappa` is unmeasured"
        elif found is None:
            yield f"the labels of `{eval_id}` are all alike, so `min_kappa` is unmeasured. Label some of the other kind"
        elif found < least and not math.isclose(found, least):
            advice = "`evalgate calibrate` lists the rows where they differ"
            yield f"{whose} agree with {in_words(table)}, which is below `min_kappa: {least:g}`. {advice}"


def figures_of(table: Agreement) -> dict[str, object]:
    counts = table.model_dump(include={"ungraded", "wrongly_passed", "wrongly_failed"})
    found = {"agreement": share(table), "kappa": kappa(table), "kappa_interval": kappa_interval(table)}
    return {"rows": graded(table) + table.ungraded, **counts, **found}
