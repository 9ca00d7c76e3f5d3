import itertools
import math
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from evalgate.gate.deltas import paired_interval, student_975
from evalgate.gate.evalues import ALL_FELL, BROKE, evidence_in, evidence_in_pairs, evidence_that_some_broke
from evalgate.gate.exact import Table, ranked_p, stratified_p

side = st.integers(1, 70).flatmap(lambda trials: st.tuples(st.integers(0, trials), st.just(trials)))
tables = st.builds(lambda before, here: Table(*before, *here), side, side)


@pytest.mark.parametrize(("lost", "gained"), [(1, 0), (0, 4), (209, 152), (10_200, 9_800), (20_000, 0), (0, 20_000)])
def test_with_one_trial_a_side_the_suite_test_is_the_sign_test(lost, gained):
    suite = +Counter({Table(1, 1, 0, 1): lost, Table(0, 1, 1, 1): gained, Table(1, 1, 1, 1): 500})
    wanted = stats.binomtest(lost, lost + gained, alternative="greater").pvalue
    assert stratified_p(suite) == pytest.approx(wanted, rel=1e-9, abs=1e-14)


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


small_side = st.integers(0, 8).flatmap(lambda trials: st.tuples(st.integers(0, trials), st.just(trials)))
records = st.builds(lambda stored: Table(*stored, 0, 0), small_side)
factors = st.sampled_from([*BROKE, *ALL_FELL])


@settings(max_examples=40)
@given(st.integers(1, 25), st.integers(1, 8), st.floats(0.01, 0.99), factors, records)
def test_the_evidence_of_an_unchanged_case_has_a_mean_of_one_whatever_its_rate(before, here, rate, factor, known):
    chances = np.outer(*(stats.binom.pmf(range(trials + 1), trials, rate) for trials in (before, here)))
    mean = 0
    for (baseline_passes, head_passes), chance in np.ndenumerate(chances):
        mean += chance * math.exp(evidence_in(Table(baseline_passes, before, head_passes, here), factor, known))
    assert mean == pytest.approx(1)


@settings(max_examples=40)
@given(st.lists(st.sampled_from(["PP", "PF", "FP", "FF", "UF", "PU"]), max_size=12), factors, records)
def test_a_further_pair_is_a_fair_bet_whatever_came_before(pairs, factor, known):
    def evidence(*last):
        baseline, head = ("".join(pair[side] for pair in (*pairs, *last)) for side in (0, 1))
        return math.exp(evidence_in_pairs(baseline, head, factor, known))

    assert (evidence("PF") + evidence("FP")) / 2 == pytest.approx(evidence())
    assert evidence("PF") > evidence()
    assert evidence("PP") == evidence("FF") == evidence("UF") == evidence()


@given(st.lists(st.floats(-5, 30), min_size=1, max_size=4), st.integers(0, 2))
def test_that_some_broke_is_a_weighted_mean_over_the_sets_of_cases(logs, unsuspected):
    cases = len(logs) + unsuspected
    evidences = [math.exp(log) for log in logs] + [0] * unsuspected
    sets = [some for size in range(1, cases + 1) for some in itertools.combinations(evidences, size)]
    wanted = np.average([math.prod(some) for some in sets], weights=[cases ** -len(some) for some in sets])
    assert math.exp(evidence_that_some_broke(logs, cases)) == pytest.approx(wanted)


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
