"""Tests the samples. docs/statistics.md proves that these tests together keep to `false_alarm`."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from evalgate.base.records import Manifest
from evalgate.gate.decision import SuiteChange
from evalgate.gate.evidence import UNGRADED, CaseKey
from evalgate.gate.exact import Table, anytime_sign_p, binomial_tail, sign_p, stratified_p
from evalgate.gate.samples import Sample

WATCH_SHARE = 0.3  # of `false_alarm`, if anything is watched
# The shares of the rest. They must add up to 1.
SUITE_SHARE, CASE_SHARE, POOLED_SHARE = 0.25, 0.25, 0.5
_LARGEST_GROUP = 12

Samples = Mapping[CaseKey, Sample]


@dataclass(frozen=True)
class Findings:
    regressed: tuple[CaseKey, ...]
    fell_together: tuple[CaseKey, ...]
    suites: tuple[SuiteChange, ...]


def level_of(manifest: Manifest) -> float:
    """What the tests of passes and failures have of `false_alarm`."""
    return manifest.gate.false_alarm * (1 - WATCH_SHARE if manifest.gate.watch else 1)


def examine(manifest: Manifest, samples: Samples) -> Findings:
    suspects = {key: sample for key, sample in samples.items() if sample.suspect}
    regressed = tuple(key for key in suspects if case_fell(manifest, suspects[key], len(suspects), len(samples)))
    together = () if regressed else _fell_together(suspects, level_of(manifest) * POOLED_SHARE)
    explained = Counter((key[1], samples[key]) for key in (*regressed, *together))
    suites = tuple(
        suite_change(manifest, target, alike, alike - Counter({each: explained[target, each] for each in alike}))
        for target, alike in by_target(manifest, samples).items()
    )
    return Findings(regressed, together, suites)


def case_fell(manifest: Manifest, sample: Sample, suspects: int, cases: int) -> bool:
    return min(sample.fresh_p * suspects, sample.planned_p * cases) <= level_of(manifest) * CASE_SHARE


def _fell_together(suspects: Samples, level: float) -> tuple[CaseKey, ...]:
    """Five stored trials say little of one case, but chance rarely makes several look bad at once."""
    ranked = sorted((sample.p_at(sample.pooled_look), key) for key, sample in suspects.items() if not sample.live)
    for size in range(min(len(ranked), _LARGEST_GROUP), 1, -1):
        if binomial_tail(size, len(suspects), ranked[size - 1][0]) <= level / 2 ** (size - 1):
            return tuple(key for _, key in ranked[:size])
    return ()


def by_target(manifest: Manifest, samples: Samples) -> dict[str, Counter[Sample]]:
    """How many of each target's compared cases have each sample. The failures alone would be no fair sample."""
    partial = {target for (_, target), sample in samples.items() if sample.awaits_baseline} if manifest.guide else ()
    groups = defaultdict(list)
    for (_, target), sample in samples.items():
        if sample.compared and target not in partial:
            groups[target].append(sample)
    return {target: Counter(group) for target, group in groups.items()}


def flips(alike: Counter[Sample], fresh: int | None = None) -> tuple[int, int]:
    """Losses and gains against a live baseline, over the planned pairs and so many fresh ones, or over all."""
    counted = [(each.flips(None if fresh is None else each.repeats + fresh), cases) for each, cases in alike.items()]
    return _added(counted)


def _added(flipped: list[tuple[tuple[int, int], int]]) -> tuple[int, int]:
    return sum(lost * cases for (lost, _), cases in flipped), sum(gained * cases for (_, gained), cases in flipped)


def suite_change(manifest: Manifest, target: str, alike: Counter[Sample], others: Counter[Sample]) -> SuiteChange:
    """`others` leaves out the cases that are confirmed already, so that one broken case is not called a suite."""
    level, live = level_of(manifest) / len(manifest.targets), next(iter(alike)).live
    tables: Counter[Table] = Counter()
    for sample, cases in alike.items():
        tables[sample.planned] += cases
    p_value = stratified_p(tables)
    in_all = flips(others) if live else (0, 0)

    change: Literal["regressed", "undecided", "unchanged"] = "unchanged"
    if p_value <= level * SUITE_SHARE or (live and anytime_sign_p(*in_all) <= level * POOLED_SHARE):
        change = "regressed"
    elif others == alike and (sign_p(*in_all) if live else p_value) <= level:
        change = "undecided"
    first = _added([(sample.flips(1), cases) for sample, cases in alike.items()])
    by_pairs = live and p_value > level * SUITE_SHARE
    return SuiteChange(target, change, *first, p_value, *in_all, _trials_passed(tables), by_pairs)


def _trials_passed(tables: Counter[Table]) -> tuple[float, float]:
    """Each case counts once, however often it ran."""
    before = sum(cases * each.passes_before / each.trials_before for each, cases in tables.items())
    here = sum(cases * each.passes_here / each.trials_here for each, cases in tables.items())
    return before / tables.total(), here / tables.total()


def unsettled(manifest: Manifest, samples: Samples) -> set[CaseKey]:
    """The suspects that might be confirmed, but for trials that went ungraded. Missing evidence excuses nothing."""
    gaps = {key: sample for key, sample in samples.items() if sample.at_worst is not sample}
    if not gaps:
        return set()
    worst = examine(manifest, {key: sample.at_worst for key, sample in samples.items()})
    # An outage among the extra trials also uses up the budget of other suspects.
    starved = any(sample.fresh for sample in gaps.values())
    touched = samples if starved else gaps
    cut_short = (key for key, sample in touched.items() if sample.suspect and sample.in_doubt)
    found = {*worst.regressed, *worst.fell_together, *cut_short}
    for suite in (suite for suite in worst.suites if suite.change == "regressed"):
        own = {key: sample for key, sample in samples.items() if key[1] == suite.target}
        trials = "".join(sample.before + sample.here[sample.repeats :] for sample in own.values())
        if trials.count(UNGRADED) > manifest.gate.max_infrastructure_rate * len(trials):
            found.update(key for key, sample in own.items() if sample.at_worst.did_worse)
    return found
