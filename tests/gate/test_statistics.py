import itertools
import math
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from evalgate.gate import samples, significance
from evalgate.gate.deltas import paired_interval, student_975
from evalgate.gate.exact import Table, anytime_sign_p, binomial_tail, fisher_p, ranked_p, sign_p, stratified_p

side = st.integers(1, 70).flatmap(lambda trials: st.tuples(st.integers(0, trials), st.just(trials)))
tables = st.builds(lambda before, here: Table(*before, *here), side, side)


@given(tables)
def test_fisher_matches_scipy(table):
    baseline_passes, baseline_trials, head_passes, head_trials = table
    cells = [[baseline_passes, baseline_trials - baseline_passes], [head_passes, head_trials - head_passes]]
    assert fisher_p(table) == pytest.approx(stats.fisher_exact(cells, "greater").pvalue, rel=1e-9)


@given(st.integers(0, 300), st.integers(0, 300), st.floats(0, 1))
def test_the_binomial_tail_matches_scipy(count, others, chance):
    wanted = stats.binom.sf(count - 1, count + others, round(chance, 6))
    assert binomial_tail(count, count + others, round(chance, 6)) == pytest.approx(wanted, rel=1e-9, abs=1e-200)


@pytest.mark.parametrize(("lost", "gained"), [(1, 0), (0, 4), (209, 152), (10_200, 9_800), (20_000, 0), (0, 20_000)])
def test_with_one_trial_a_side_the_suite_test_is_the_sign_test(lost, gained):
    suite = +Counter({Table(1, 1, 0, 1): lost, Table(0, 1, 1, 1): gained, Table(1, 1, 1, 1): 500})
    wanted = stats.binomtest(lost, lost + gained, alternative="greater").pvalue
    assert stratified_p(suite) == pytest.approx(wanted, rel=1e-9, abs=1e-14)
    assert sign_p(lost, gained) == pytest.approx(wanted, rel=1e-9)
    assert 0 <= anytime_sign_p(lost, gained) <= 1


@settings(max_examples=30)
@given(st.lists(tables, min_size=1, max_size=4), st.integers(1, 3))
def test_the_suite_test_is_the_tail_of_a_sum_of_hypergeometrics(suite, copies):
    law = np.ones(1)
    for baseline_passes, before, head_passes, here in suite * copies:
        law = np.convolve(
            law, stats.hypergeom.pmf(range(before + 1), before + here, baseline_passes + head_passes, before)
        )
    wanted = law[sum(table.baseline_passes for table in suite) * copies :].sum()
    assert stratified_p(Counter(suite * copies)) == pytest.approx(wanted, rel=1e-8, abs=1e-14)


@pytest.mark.parametrize("level", [0.01, 0.05, 0.25])
def test_the_anytime_test_keeps_its_level_when_looked_at_after_every_pair(level):
    walking, rejected = {0: 1.0}, 0
    for pairs in range(1, 151):
        after = Counter()
        for (lost, chance), step in itertools.product(walking.items(), (0, 1)):
            after[lost + step] += chance / 2
        walking = {lost: chance for lost, chance in after.items() if anytime_sign_p(lost, pairs - lost) > level}
        rejected = 1 - math.fsum(walking.values())
    assert level / 4 < rejected <= level


def test_the_shares_of_the_bound_add_up_to_it():
    assert significance.SUITE_SHARE + significance.CASE_SHARE + significance.POOLED_SHARE == 1
    assert samples.PLANNED_LOOK > 0


@pytest.mark.parametrize(("freedom", "within"), [(2, 0.01), (6, 1e-4), (30, 1e-7), (20_000, 1e-9)])
def test_students_quantile_matches_scipy(freedom, within):
    assert student_975(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=within)


def test_the_interval_is_scipys_on_the_padded_differences():
    differences = [0.2, -0.1, 0, 0, 0.4, 1, 0.3]
    wanted = stats.ttest_1samp([*differences, 1, -1], 0).confidence_interval()
    assert paired_interval(differences, 1) == pytest.approx(tuple(wanted), rel=1e-4)


@pytest.mark.parametrize("cases", [1, 3, 5, 20, 60])
@pytest.mark.parametrize(("loss", "gain"), [(0.02, 0), (0.1, 0), (0.3, 0.1), (0.5, 0.5), (0.9, 0)])
def test_the_pass_rates_interval_covers_on_small_samples(cases, loss, gain):
    covered = 0
    for lost, gained in itertools.product(range(cases + 1), repeat=2):
        if (same := cases - lost - gained) >= 0:
            low, high = paired_interval([-1] * lost + [1] * gained + [0] * same, 1)
            ways = math.comb(cases, lost) * math.comb(cases - lost, gained)
            covered += (low <= gain - loss <= high) * ways * loss**lost * gain**gained * (1 - loss - gain) ** same
    assert covered >= 0.93


@pytest.mark.parametrize("cases", [5, 20])
def test_the_interval_covers_skewed_latencies(cases):
    rng, truth, covered = random.Random(1), 0.5 * math.exp(0.5), 0
    for _ in range(1000):
        differences = [1.5 * rng.lognormvariate(0, 1) - rng.lognormvariate(0, 1) for _ in range(cases)]
        low, high = paired_interval(differences, max(map(abs, differences)))
        covered += low <= truth <= high
    assert covered >= 940


values = st.lists(st.sampled_from([1, 2, 2.5, 7]), min_size=1, max_size=3)


@given(st.lists(st.tuples(values, values), min_size=1, max_size=3))
def test_the_rank_test_is_the_share_of_all_splits_that_look_as_bad(cases):
    def splits(before, here):
        ranks = stats.rankdata([*before, *here])
        return [sum(each) for each in itertools.combinations(ranks, len(before))]  # the first is the one seen

    laws = [splits(*case) for case in cases]
    sums = list(map(sum, itertools.product(*laws)))
    exact_p = sum(each >= sums[0] for each in sums) / len(sums)
    found = ranked_p(cases)
    assert found == pytest.approx(exact_p) or found >= max(exact_p, 0.5)


@pytest.mark.parametrize(("lost", "gained"), [(40, 2), (600, 500), (700, 400), (1500, 1500)])
def test_the_bound_that_stands_in_for_it_is_never_lower(lost, gained):
    found = ranked_p([([1], [0])] * lost + [([0], [1])] * gained)
    exact_p = stats.binomtest(lost, lost + gained, alternative="greater").pvalue
    assert exact_p <= found <= max(exact_p**0.5, 1.0 * (lost == gained))
