"""The evidence for a fall, as an e-value: a number whose mean is 1 for an unchanged agent, whatever its pass rates.

For an unchanged agent, every way to deal a case's passes to the two sides is as likely as any other. The e-value is
how well a fall explains the way they were dealt, over how well it explains the average deal. Values are logarithms.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

from evalgate.gate.evidence import FAIL, PASS
from evalgate.gate.exact import Table

# The falls that are looked for, as factors on a pass rate. These and the prior decide what is caught, and have no
# bearing on false alarms.
BROKE = (0.03, 0.25, 0.5)
ALL_FELL = (0.95, 0.9, 0.8, 0.1)
# The prior on a case's pass rate: these are equally likely, and crowd towards 1 as real cases do.
_RATES = tuple(1 - math.sin((step + 0.5) / 40 * math.pi / 2) ** 3 for step in range(40))

_NO_TRIALS = Table(0, 0, 0, 0)


def log_mean(logs: Sequence[float], weights: Sequence[float] | None = None) -> float:
    """The logarithm of the mean, of values that are given as logarithms."""
    weights = weights or [1 / len(logs)] * len(logs)
    largest = max(logs)  # taken out, so that nothing overflows
    total = math.fsum(weight * math.exp(log - largest) for log, weight in zip(logs, weights, strict=True))
    return largest + math.log(total)


@lru_cache(maxsize=65536)
def _likelihood(table: Table, factor: float) -> float:
    """Of these very trials, if the rate here is the baseline's times `factor`."""
    baseline_passes, baseline_trials, head_passes, head_trials = table
    logs = []
    for rate in _RATES:
        before = baseline_passes * math.log(rate) + (baseline_trials - baseline_passes) * math.log1p(-rate)
        here = head_passes * math.log(factor * rate) + (head_trials - head_passes) * math.log1p(-factor * rate)
        logs.append(before + here)
    return log_mean(logs)


def _log_comb(count: int, chosen: int) -> float:
    return math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)


@lru_cache(maxsize=65536)
def evidence_in(block: Table, factor: float, known: Table = _NO_TRIALS) -> float:
    """Of one block of a case's trials. What is `known` of the case from other trials only sharpens the prior."""
    passes = block.baseline_passes + block.head_passes
    deals = range(max(0, passes - block.head_trials), min(passes, block.baseline_trials) + 1)
    if len(deals) == 1:
        return 0.0
    all_ways = _log_comb(block.baseline_trials + block.head_trials, passes)
    terms = []
    for on_baseline in deals:
        deal = Table(on_baseline, block.baseline_trials, passes - on_baseline, block.head_trials)
        chance = _log_comb(block.baseline_trials, on_baseline) + _log_comb(block.head_trials, deal.head_passes)
        terms.append(chance - all_ways + _likelihood(known.plus(deal), factor))
    of_average_deal = log_mean(terms) + math.log(len(terms))
    return _likelihood(known.plus(block), factor) - of_average_deal


def evidence_in_pairs(baseline: str, head: str, factor: float, known: Table = _NO_TRIALS) -> float:
    """Each pair of trials is a block of its own. The product is a martingale, so a run may stop on it at any time."""
    evidence = 0.0
    for before, here in zip(baseline, head, strict=False):
        if before in (PASS, FAIL) and here in (PASS, FAIL):
            pair = Table(before == PASS, 1, here == PASS, 1)
            if before != here:
                evidence += evidence_in(pair, factor, known)
            known = known.plus(pair)
    return evidence


def evidence_that_some_broke(evidences: Iterable[float], cases: int) -> float:
    """If each of so many cases breaks with a chance of 1 in `cases + 1`, and at least one does.

    A case that is left out of `evidences` counts as 0, which is the least that it could be.
    """
    odds = -math.log(cases)
    log_product = math.fsum(_log_one_plus_exp(evidence + odds) for evidence in evidences)
    return _log_exp_less_one(log_product) - _log_exp_less_one(cases * math.log1p(1 / cases))


def _log_one_plus_exp(log: float) -> float:
    return max(log, 0) + math.log1p(math.exp(-abs(log)))


def _log_exp_less_one(log: float) -> float:
    if log == 0:
        return -math.inf
    return log + math.log(-math.expm1(-log))


@lru_cache(maxsize=65536)
def suspicion(table: Table) -> float:
    """How much likelier these trials are if a case that used to pass broke than if nothing changed.

    It is a Bayes factor, whose false alarms have no bound. So it says where to spend trials, and never blocks.
    """
    used_to_pass = Table(2, 2, 0, 0)
    broke = log_mean([_likelihood(table.plus(used_to_pass), factor) for factor in BROKE]) - _likelihood(used_to_pass, 1)
    return math.exp(broke - _likelihood(table, 1))
