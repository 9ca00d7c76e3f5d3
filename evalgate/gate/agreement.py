"""How far an eval's verdicts agree with people's labels."""

import math
from collections.abc import Mapping

from evalgate.base.errors import Problem
from evalgate.base.manifest import Agreement
from evalgate.base.text import counted

_Z = 1.959964  # of a 95% interval


def graded_rows(table: Agreement) -> int:
    return table.both_passed + table.both_failed + table.wrongly_passed + table.wrongly_failed


def share_agreed(table: Agreement) -> float | None:
    """The share of the graded rows on which the checks and the labels agree; None if no row was graded."""
    rows = graded_rows(table)
    if not rows:
        return None
    return (table.both_passed + table.both_failed) / rows


def kappa(table: Agreement) -> float | None:
    """Cohen's kappa: the agreement beyond chance. None unless there are graded labels of both kinds."""
    agreed = share_agreed(table)
    if agreed is None:
        return None
    return _kappa_at(table, agreed)


def kappa_interval(table: Agreement) -> tuple[float, float] | None:
    """Kappa at each end of Wilson's 95% interval for the share agreed.

    Unlike the usual interval for kappa, it has a width where all rows agree.
    """
    agreed = share_agreed(table)
    if agreed is None:
        return None
    rows = graded_rows(table)
    centre = agreed + _Z**2 / (2 * rows)
    margin = _Z * math.sqrt(agreed * (1 - agreed) / rows + _Z**2 / (4 * rows**2))
    scale = 1 + _Z**2 / rows
    low = _kappa_at(table, min(1, (centre - margin) / scale))
    high = _kappa_at(table, min(1, (centre + margin) / scale))
    if low is None or high is None:
        return None
    return low, high


def _kappa_at(table: Agreement, agreed: float) -> float | None:
    """Kappa, had this share of the table's rows agreed."""
    rows = graded_rows(table)
    good = table.both_passed + table.wrongly_failed
    if good in (0, rows):  # with labels that are all alike, a check that always says the same would be perfect
        return None
    passed = table.both_passed + table.wrongly_passed
    by_chance = (good * passed + (rows - good) * (rows - passed)) / rows**2
    return max(-1, (agreed - by_chance) / (1 - by_chance))


def in_words(table: Agreement) -> str:
    """Such as "91% of 200 labels, kappa 0.71"."""
    text = f"{share_agreed(table) or 0:.0%} of {counted(graded_rows(table), 'label')}"
    measured = kappa(table)
    if measured is not None:
        text += f", kappa {measured:.2f}"
    return text


def min_kappa_problems(tables: Mapping[str, Agreement], min_kappa: float) -> list[Problem]:
    """One for each eval whose checks have not been shown to reach `min_kappa`."""
    problems = []
    for eval_id, table in tables.items():
        checks = f"the checks of `{eval_id}`"
        measured = kappa(table)
        if table.ungraded:
            rows = counted(table.ungraded, "labelled row")
            problems.append(Problem(f"{checks} left {rows} ungraded, so `min_kappa` is unmeasured"))
        elif measured is None:
            cause = f"the labels of `{eval_id}` are all alike, so `min_kappa` is unmeasured"
            problems.append(Problem(cause, "Label some of the other kind"))
        elif measured < min_kappa and not math.isclose(measured, min_kappa):
            cause = f"{checks} agree with {in_words(table)}, which is below `min_kappa: {min_kappa:g}`"
            problems.append(Problem(cause, "`evalgate calibrate` lists the rows where they differ"))
    return problems


def figures_of(table: Agreement) -> dict[str, object]:
    """The table as `results.json` and `calibration.json` hold it."""
    return {
        "rows": graded_rows(table) + table.ungraded,
        "wrongly_passed": table.wrongly_passed,
        "wrongly_failed": table.wrongly_failed,
        "ungraded": table.ungraded,
        "agreement": share_agreed(table),
        "kappa": kappa(table),
        "kappa_interval": kappa_interval(table),
    }
