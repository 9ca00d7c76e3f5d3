"""One-sided exact tests. Each gives a p-value for "the baseline passes more often"."""

import math
from collections.abc import Mapping
from functools import lru_cache
from operator import mul
from typing import NamedTuple

_NEGLIGIBLE = 1e-18
# How lopsided the pairs that differ might be: the share of them that are losses.
_LOSS_SHARES = (0.53, 0.6, 0.7, 0.8, 0.9, 0.97)


class Table(NamedTuple):
    """One case's graded trials on both sides."""

    passes_before: int
    trials_before: int
    passes_here: int
    trials_here: int


class _Law(NamedTuple):
    """The distribution of a count, less its negligible tails."""

    least: int
    chances: list[float]
    dropped: float = 0  # at most this much was cut off; it is added to every p-value


def _baseline_passes(passes: int, before: int, here: int) -> _Law:
    """Unchanged, a case's passes are equally likely to be any of its trials: the hypergeometric law."""
    least, ways = max(0, passes - here), math.comb(before + here, passes)
    counts = range(least, min(passes, before) + 1)
    return _Law(least, [math.comb(before, count) * math.comb(here, passes - count) / ways for count in counts])


def _at_least(law: _Law, count: int) -> float:
    if count <= law.least:
        return 1.0
    return min(1.0, math.fsum(law.chances[count - law.least :]) + law.dropped)


@lru_cache(maxsize=4096)
def fisher_p(table: Table) -> float:
    law = _baseline_passes(table.passes_before + table.passes_here, table.trials_before, table.trials_here)
    return _at_least(law, table.passes_before)


def stratified_p(tables: Mapping[Table, int]) -> float:
    """Fisher's test of many cases at once, each with a rate of its own. With one trial a side, the sign test."""
    alike: dict[tuple[int, int, int], int] = {}
    for table, cases in tables.items():
        margins = (table.passes_before + table.passes_here, table.trials_before, table.trials_here)
        alike[margins] = alike.get(margins, 0) + cases
    law = _Law(0, [1.0])
    for margins, cases in sorted(alike.items()):  # so that rounding does not depend on the order of records
        law = _sum(law, _sum_of_copies(margins, cases))
    return _at_least(law, sum(table.passes_before * cases for table, cases in tables.items()))


@lru_cache(maxsize=1024)
def _sum_of_copies(margins: tuple[int, int, int], copies: int) -> _Law:
    if copies == 1:
        return _baseline_passes(*margins)
    return _sum(_sum_of_copies(margins, copies // 2), _sum_of_copies(margins, copies - copies // 2))


def _sum(one: _Law, other: _Law) -> _Law:
    """Without its tails, a sum of n cases is about √n wide, which keeps large suites quick."""
    short, long = sorted((one.chances, other.chances), key=len)
    padding, backwards = [0.0] * (len(short) - 1), short[::-1]
    padded = padding + long + padding
    chances = [sum(map(mul, backwards, padded[at : at + len(short)])) for at in range(len(long) + len(padding))]
    kept = [at for at, chance in enumerate(chances) if chance > _NEGLIGIBLE]
    first, end = kept[0], kept[-1] + 1
    dropped = one.dropped + other.dropped + sum(chances[:first]) + sum(chances[end:])
    return _Law(one.least + other.least + first, chances[first:end], dropped)


@lru_cache(maxsize=4096)
def binomial_tail(count: int, trials: int, chance: float) -> float:
    """The chance of at least `count` successes."""
    if count <= 0 or chance >= 1:
        return 1.0
    if chance <= 0:
        return 0.0
    hit, miss, whole = math.log(chance), math.log1p(-chance), math.lgamma(trials + 1)
    terms = (
        math.exp(whole - math.lgamma(k + 1) - math.lgamma(trials - k + 1) + k * hit + (trials - k) * miss)
        for k in range(count, trials + 1)
    )
    return min(1.0, math.fsum(terms))


def sign_p(lost: int, gained: int) -> float:
    return binomial_tail(lost, lost + gained, 0.5)


def anytime_sign_p(lost: int, gained: int) -> float:
    """A sign test that stays valid however earlier pairs steered the choice of later ones: 1 / a martingale."""
    logs = [lost * math.log(2 * share) + gained * math.log(2 - 2 * share) for share in _LOSS_SHARES]
    largest = max(logs)
    log_mean = largest + math.log(sum(math.exp(each - largest) for each in logs) / len(logs))
    return math.exp(-max(0, log_mean))
