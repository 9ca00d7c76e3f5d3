"""One-sided exact tests. Each gives a p-value for "the baseline does better"."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import combinations
from operator import mul
from typing import NamedTuple

_NEGLIGIBLE = 1e-18
MOST_RANKED = 6  # trials on each side of a case
_MOST_CONVOLVED = 1000  # cases
_CLOSE_CALLS = (1e-5, 0.5)  # where a bound on a p-value is outside these, the exact one would change nothing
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
    chances: tuple[float, ...]
    dropped: float = 0  # at most this much was cut off; it is added to every p-value


@lru_cache(maxsize=4096)
def _baseline_passes(passes: int, before: int, here: int) -> _Law:
    """Unchanged, a case's passes are equally likely to be any of its trials: the hypergeometric law."""
    least, ways = max(0, passes - here), math.comb(before + here, passes)
    counts = range(least, min(passes, before) + 1)
    return _Law(least, tuple(math.comb(before, count) * math.comb(here, passes - count) / ways for count in counts))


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
    laws: Counter[_Law] = Counter()
    for table, cases in tables.items():
        laws[_baseline_passes(table.passes_before + table.passes_here, table.trials_before, table.trials_here)] += cases
    return _at_least(_sum_of_all(laws), sum(table.passes_before * cases for table, cases in tables.items()))


def ranked_p(cases: Iterable[tuple[Sequence[float], Sequence[float]]]) -> float:
    """From each case's values on the baseline and here, the higher the better. Only their order in a case counts."""
    laws: Counter[_Law] = Counter()
    seen = 0
    for all_before, all_here in cases:
        before = all_before[:MOST_RANKED]
        values = [*before, *all_here[:MOST_RANKED]]
        # Twice each one's rank, so that ties, which share theirs, stay whole numbers.
        ranks = [sum(2 * (other < value) + (other == value) for other in values) for value in values]
        laws[_baseline_ranks(tuple(sorted(ranks)), len(before))] += 1
        seen += sum(ranks[: len(before)])
    bound = _bernstein_bound(laws, seen)
    is_close = _CLOSE_CALLS[0] < bound < _CLOSE_CALLS[1] and laws.total() <= _MOST_CONVOLVED
    return _at_least(_sum_of_all(laws), seen) if is_close else bound


@lru_cache(maxsize=4096)
def _baseline_ranks(ranks: tuple[int, ...], trials_before: int) -> _Law:
    """Unchanged, the baseline's trials are equally likely to have any of a case's ranks."""
    sums = Counter(map(sum, combinations(ranks, trials_before)))
    return _Law(min(sums), tuple(sums[each] / sums.total() for each in range(min(sums), max(sums) + 1)))


def _bernstein_bound(laws: Mapping[_Law, int], count: int) -> float:
    """Never below the exact tail of their sum, and quick however many they are."""
    excess, variance, reach = float(count), 0.0, 0.0
    for law, copies in sorted(laws.items()):
        centre = math.fsum(step * chance for step, chance in enumerate(law.chances))
        excess -= copies * (law.least + centre)
        variance += copies * math.fsum((step - centre) ** 2 * chance for step, chance in enumerate(law.chances))
        reach = max(reach, len(law.chances) - 1 - centre)
    return math.exp(-(excess**2) / (2 * variance + 2 * reach * excess / 3)) if variance and excess > 0 else 1.0


def _sum_of_all(laws: Mapping[_Law, int]) -> _Law:
    total = _Law(0, (1.0,))
    for law, copies in sorted(laws.items()):  # so that rounding does not depend on the order of records
        total = _sum(total, _sum_of_copies(law, copies))
    return total


@lru_cache(maxsize=1024)
def _sum_of_copies(law: _Law, copies: int) -> _Law:
    return law if copies == 1 else _sum(_sum_of_copies(law, copies // 2), _sum_of_copies(law, copies - copies // 2))


def _sum(one: _Law, other: _Law) -> _Law:
    """Without its tails, a sum of n cases is about √n wide, which keeps large suites quick."""
    short, long = sorted((one.chances, other.chances), key=len)
    padding, backwards = [0.0] * (len(short) - 1), short[::-1]
    padded = [*padding, *long, *padding]
    chances = [sum(map(mul, backwards, padded[at : at + len(short)])) for at in range(len(long) + len(padding))]
    kept = [at for at, chance in enumerate(chances) if chance > _NEGLIGIBLE]
    first, end = kept[0], kept[-1] + 1
    dropped = one.dropped + other.dropped + sum(chances[:first]) + sum(chances[end:])
    return _Law(one.least + other.least + first, tuple(chances[first:end]), dropped)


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
