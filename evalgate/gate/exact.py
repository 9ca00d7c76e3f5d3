"""One-sided exact tests. Each gives a p-value for "the baseline does better"."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import combinations
from operator import add, mul
from typing import NamedTuple

_NEGLIGIBLE = 1e-18
MOST_RANKED = 6  # trials on each side of a case
_MOST_CONVOLVED = 1000  # cases
_CLOSE_CALLS = (1e-5, 0.5)  # where a bound on a p-value is outside these, the exact one would change nothing


class Table(NamedTuple):
    """One case's graded trials on both sides."""

    baseline_passes: int
    baseline_trials: int
    head_passes: int
    head_trials: int

    def plus(self, other: "Table") -> "Table":
        return Table(*map(add, self, other))


class _Distribution(NamedTuple):
    """The distribution of a count, less its negligible tails."""

    least: int
    chances: tuple[float, ...]  # of `least`, `least + 1`, and so on
    dropped: float = 0  # at most this much was cut off; it is added to every p-value

    def chance_of_at_least(self, count: int) -> float:
        if count <= self.least:
            return 1.0
        return min(1.0, math.fsum(self.chances[count - self.least :]) + self.dropped)


def stratified_p(tables: Mapping[Table, int]) -> float:
    """Fisher's test of many cases at once, each with a rate of its own. With one trial a side, it is the sign test.

    `tables` has the number of cases with each table.
    """
    distributions: Counter[_Distribution] = Counter()
    observed = 0
    for table, cases in tables.items():
        distributions[_baseline_passes(table)] += cases
        observed += table.baseline_passes * cases
    return _sum_of_all(distributions).chance_of_at_least(observed)


@lru_cache(maxsize=4096)
def _baseline_passes(table: Table) -> _Distribution:
    """For an unchanged agent, a case's passes are equally likely to be any of its trials. That is hypergeometric."""
    passes = table.baseline_passes + table.head_passes
    least = max(0, passes - table.head_trials)
    most = min(passes, table.baseline_trials)
    all_ways = math.comb(table.baseline_trials + table.head_trials, passes)
    chances = []
    for count in range(least, most + 1):
        ways = math.comb(table.baseline_trials, count) * math.comb(table.head_trials, passes - count)
        chances.append(ways / all_ways)
    return _Distribution(least, tuple(chances))


def ranked_p(cases: Iterable[tuple[Sequence[float], Sequence[float]]]) -> float:
    """A rank-sum test, from each case's values on the baseline and here, the higher the better.

    Only the order of the values within a case counts.
    """
    distributions: Counter[_Distribution] = Counter()
    observed = 0
    for all_before, all_here in cases:
        before = all_before[:MOST_RANKED]
        ranks = _doubled_ranks([*before, *all_here[:MOST_RANKED]])
        distributions[_baseline_rank_sum(tuple(sorted(ranks)), len(before))] += 1
        observed += sum(ranks[: len(before)])
    bound = _bernstein_bound(distributions, observed)
    if _CLOSE_CALLS[0] < bound < _CLOSE_CALLS[1] and distributions.total() <= _MOST_CONVOLVED:
        return _sum_of_all(distributions).chance_of_at_least(observed)
    return bound


def _doubled_ranks(values: Sequence[float]) -> list[int]:
    """Twice each value's rank, so that ties, which share theirs, stay whole numbers."""
    ranks = []
    for value in values:
        below = sum(other < value for other in values)
        ranks.append(2 * below + values.count(value))
    return ranks


@lru_cache(maxsize=4096)
def _baseline_rank_sum(ranks: tuple[int, ...], baseline_trials: int) -> _Distribution:
    """For an unchanged agent, the baseline's trials are equally likely to have any of a case's ranks."""
    ways = Counter(sum(chosen) for chosen in combinations(ranks, baseline_trials))
    least, most = min(ways), max(ways)
    return _Distribution(least, tuple(ways[rank_sum] / ways.total() for rank_sum in range(least, most + 1)))


def _bernstein_bound(distributions: Mapping[_Distribution, int], count: int) -> float:
    """An upper bound on the chance that their sum is at least `count`, which is quick however many they are."""
    excess = float(count)  # over the sum's mean
    variance = 0.0
    reach = 0.0  # the most by which any one can exceed its own mean
    for distribution, copies in sorted(distributions.items()):
        chances = distribution.chances
        centre = math.fsum(step * chance for step, chance in enumerate(chances))
        excess -= copies * (distribution.least + centre)
        variance += copies * math.fsum((step - centre) ** 2 * chance for step, chance in enumerate(chances))
        reach = max(reach, len(chances) - 1 - centre)
    if not variance or excess <= 0:
        return 1.0
    return math.exp(-(excess**2) / (2 * variance + 2 * reach * excess / 3))


def _sum_of_all(distributions: Mapping[_Distribution, int]) -> _Distribution:
    """The distribution of the sum of independent counts, so many of each."""
    total = _Distribution(0, (1.0,))
    # Sorted, so that rounding does not depend on the order of records.
    for distribution, copies in sorted(distributions.items()):
        total = _convolve(total, _sum_of_copies(distribution, copies))
    return total


@lru_cache(maxsize=1024)
def _sum_of_copies(distribution: _Distribution, copies: int) -> _Distribution:
    if copies == 1:
        return distribution
    half = copies // 2
    return _convolve(_sum_of_copies(distribution, half), _sum_of_copies(distribution, copies - half))


def _convolve(one: _Distribution, other: _Distribution) -> _Distribution:
    """The distribution of the sum of two independent counts."""
    short, long = sorted((one.chances, other.chances), key=len)
    backwards = short[::-1]
    padding = [0.0] * (len(short) - 1)
    padded = [*padding, *long, *padding]
    chances = []
    for start in range(len(long) + len(padding)):
        window = padded[start : start + len(short)]
        chances.append(sum(map(mul, backwards, window)))

    # Without its tails, a sum of n cases is about √n wide, which keeps large suites quick.
    kept = [index for index, chance in enumerate(chances) if chance > _NEGLIGIBLE]
    first, end = kept[0], kept[-1] + 1
    dropped = one.dropped + other.dropped + sum(chances[:first]) + sum(chances[end:])
    return _Distribution(one.least + other.least + first, tuple(chances[first:end]), dropped)
