"""What all the cases of one target show together: the evidence that they fell, and the fall that they rule out."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property

from evalgate.base.frozen import frozen
from evalgate.gate.evalues import ALL_FELL, evidence_in, log_mean
from evalgate.gate.exact import Table
from evalgate.gate.samples import Sample, Samples, table_of

# Above the 1.645 of a one-sided 95% bound, since a run stops as soon as the bound is low enough.
_Z = 1.9

# A suite runs again while a fall by this share of the baseline's pass rate is not ruled out, up to so many trials a
# side or so many rounds, whichever is more.
WORRY = 0.1
_MOST_TRIALS = 200
MOST_ROUNDS = 4
FEWEST_TRIALS = math.ceil(_Z**2 / WORRY)  # fewer cannot rule that out, even if all pass


def most_trials_a_case(cases: int) -> int:
    return max(_MOST_TRIALS // cases, MOST_ROUNDS)


@frozen
class SuiteSample:
    """How many of a target's comparable cases have each sample."""

    cases: Counter[Sample]

    @cached_property
    def is_compared(self) -> bool:
        """False while a live baseline has run only the cases that failed, which are no fair sample."""
        return not any(sample.has_half_pairs for sample in self.cases)

    @cached_property
    def is_live(self) -> bool:
        return any(sample.live for sample in self.cases)

    @cached_property
    def has_failures(self) -> bool:
        return any(sample.ever_failed for sample in self.cases)

    @cached_property
    def is_mostly_ungraded(self) -> bool:
        """Whether more rounds would only be lost, or an outage already keeps the run from being green."""
        if any(sample.is_mostly_ungraded and sample.suspected and sample.in_doubt for sample in self.cases):
            return True
        lost = sum(cases for sample, cases in self.cases.items() if sample.is_mostly_ungraded)
        return 2 * lost > self.cases.total()

    @cached_property
    def rounds(self) -> dict[bool, int]:
        """The extra trials that every case has, by `runs_whole`. Further ones went to cases for having failed."""
        counts = defaultdict(list)
        for sample in self.cases:
            counts[sample.runs_whole].append(sample.extra_count)
        return {runs_whole: min(group) for runs_whole, group in counts.items()}

    @cached_property
    def tables(self) -> Counter[Table]:
        """Of the whole rounds. Until a live baseline has run them all, its record helps to tell what it would do."""
        tables: Counter[Table] = Counter()
        for sample, cases in self.cases.items():
            table = sample.table_after(self.rounds[sample.runs_whole])
            if not self.is_compared:
                table = _with_record(table, sample.advisory)
            if table.head_trials and (table.baseline_trials or not self.is_compared):
                tables[table] += cases
        return tables

    @cached_property
    def evidence(self) -> float:
        """That every case's pass rate fell. Until the suite is compared, it only says whether to do so."""
        sums = [0.0] * len(ALL_FELL)
        if self.is_compared and self.is_live:
            for sample, cases in self.cases.items():
                for index, evidence in enumerate(sample.evidence_in_all_pairs):
                    sums[index] += cases * evidence
        else:
            for table, cases in self.tables.items():
                for index, factor in enumerate(ALL_FELL):
                    sums[index] += cases * evidence_in(table, factor)
        return log_mean(sums)

    @cached_property
    def trials_passed(self) -> tuple[float, float]:
        """The share on the baseline and here. Each case counts once, however often it ran."""
        count = self.tables.total() or 1
        baseline = math.fsum(cases * _baseline_rate(table) for table, cases in self.tables.items())
        head = math.fsum(cases * table.head_passes / table.head_trials for table, cases in self.tables.items())
        return baseline / count, head / count

    def largest_fall(self, share_of_suite: float = 1) -> float:
        """The largest fall of the pass rate that the trials leave possible. A shard goes by the whole suite's noise."""
        if not self.tables:
            return 1.0
        before, here = self.trials_passed
        return min(1.0, _upper_bound(before - here, self.tables, share_of_suite))


def suites_by_target(samples: Samples) -> dict[str, SuiteSample]:
    groups = defaultdict(list)
    for (_, target), sample in samples.items():
        if sample.comparable:
            groups[target].append(sample)
    return {target: SuiteSample(Counter(group)) for target, group in groups.items()}


def _baseline_rate(table: Table) -> float:
    """A baseline that was not asked is taken at its best."""
    if not table.baseline_trials:
        return 1.0
    return table.baseline_passes / table.baseline_trials


def _with_record(table: Table, record: str) -> Table:
    """A case that may have been fixed since it was recorded would hide as large a loss, so its record is left out."""
    with_record = table.plus(table_of(record, ""))
    if table.head_passes == table.head_trials and _baseline_rate(with_record) < 0.5:
        return table
    return with_record


def _upper_bound(fall: float, tables: Mapping[Table, int], share_of_suite: float) -> float:
    """The d at which d - `fall` is _Z standard errors, where a true fall of d would itself add to the variance."""
    variance = 0.0
    added_by_a_fall = 0.0
    for table, cases in tables.items():
        trials = table.baseline_trials + table.head_trials
        added_by_a_fall += cases / table.head_trials
        if table.baseline_trials:
            rate = (table.baseline_passes + table.head_passes) / trials
            of_one_trial = rate * (1 - rate) * trials / (trials - 1)
            variance += cases * of_one_trial * (1 / table.baseline_trials + 1 / table.head_trials)
    scale = _Z**2 * share_of_suite / sum(tables.values()) ** 2
    half = scale * added_by_a_fall / 2
    margin = half + math.sqrt(half**2 + scale * variance + 2 * half * max(fall, 0))
    return max(0.0, fall + margin)
