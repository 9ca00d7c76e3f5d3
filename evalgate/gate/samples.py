"""Sets each case's trials beside the baseline's, and says what that one case shows.

A case's planned trials are its repeats. Its extra trials follow them.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from evalgate.base.manifest import LiveSide, Manifest, Plan
from evalgate.gate.decision import MustPass
from evalgate.gate.evalues import ALL_FELL, BROKE, evidence_in, evidence_in_pairs, log_mean, suspicion
from evalgate.gate.evidence import FAIL, MISSING, PASS, UNGRADED, CaseKey, Evidence
from evalgate.gate.exact import Table
from evalgate.gate.failed_checks import ByCheck, Outcomes, outcomes_by_check

ENOUGH_REPEATS = 5  # a stored baseline with fewer is thin

# These decide only where trials are spent.
MOST_EXTRA_TRIALS = 60  # of a case that is followed by itself
# A case is followed while its suspicion is above this. Against a stored baseline, a further trial costs half as much.
_GIVE_UP_LIVE = 1.1
_GIVE_UP_STORED = 0.6
_WORTHWHILE = math.log(40)  # the least evidence that a stored baseline must be able to give

# A new case with no baseline result is run until its passes or its failures are this far ahead, or this often.
_PASSES_AHEAD = 3
_FAILURES_AHEAD = 5
_MOST_TRIALS_ALONE = 12


def table_of(baseline: str, head: str) -> Table:
    baseline_passes, head_passes = baseline.count(PASS), head.count(PASS)
    return Table(baseline_passes, baseline_passes + baseline.count(FAIL), head_passes, head_passes + head.count(FAIL))


@dataclass(frozen=True, eq=False)
class Sample:
    """One case's outcomes on both sides, a letter for each trial.

    Cases with the same outcomes share one Sample, and so its arithmetic.
    """

    baseline: str
    head: str
    repeats: int
    live: bool  # whether the baseline is live, and so runs extra trials too
    absent: MustPass | None  # why the baseline has no such case
    advisory: str  # its outcomes in an advisory baseline, which are never evidence
    runs_whole: bool  # each extra trial is a run of all the cases of its tool
    new: bool  # the base branch lacks the case, though a live baseline can be asked it
    known_failure: bool  # so its failures are no evidence
    by_check: ByCheck

    # What was run.

    @cached_property
    def planned(self) -> Table:
        """The planned trials. All those of a stored baseline count, however many repeats it had."""
        return self.table_after(0)

    def table_after(self, rounds: int) -> Table:
        """The planned trials, and so many extra ones."""
        trials = self.repeats + rounds
        return table_of(self.baseline[:trials] if self.live else self.baseline, self.head[:trials])

    @cached_property
    def table(self) -> Table:
        return table_of(self.baseline, self.head)

    @cached_property
    def extra_count(self) -> int:
        """How many extra trials were begun."""
        return max(0, len(self.head) - self.repeats)

    @cached_property
    def paired(self) -> bool:
        """Whether each of its extra trials may come to be run on both sides."""
        return self.live and not self.stands_alone

    @cached_property
    def awaits_baseline(self) -> bool:
        """Whether a live baseline has yet to run the planned trials of a case that was graded here."""
        return self._lacks_baseline(self.repeats)

    @cached_property
    def has_half_pairs(self) -> bool:
        """Whether a live baseline has yet to match any of the trials here."""
        return self._lacks_baseline(self.repeats + self.extra_count)

    def _lacks_baseline(self, trials: int) -> bool:
        if not self.live or self.absent or not self.table.head_trials:
            return False
        return len(self.baseline) < trials or MISSING in self.baseline[:trials]

    # How it takes part.

    @cached_property
    def failed(self) -> bool:
        """Whether a planned trial failed here."""
        return FAIL in self.head[: self.repeats] and not self.known_failure

    @cached_property
    def ever_failed(self) -> bool:
        return FAIL in self.head and not self.known_failure

    @cached_property
    def compared(self) -> bool:
        """Whether both sides graded a trial."""
        return bool(self.table.baseline_trials and self.table.head_trials) and not self.known_failure

    @cached_property
    def comparable(self) -> bool:
        """Whether it is compared, or would be if a live baseline were asked."""
        return self.compared or (self.awaits_baseline and not self.known_failure)

    @cached_property
    def suspected(self) -> bool:
        """Whether it is a suspected regression. No outcome of the baseline has a say in that."""
        return self.ever_failed and self.compared

    @cached_property
    def thin(self) -> bool:
        return not self.live and 0 < self.table.baseline_trials < ENOUGH_REPEATS and not self.known_failure

    @cached_property
    def must_pass(self) -> MustPass | None:
        """Why the baseline cannot excuse a failure of this case; None if it can."""
        if self.table.baseline_trials:
            if self.thin and FAIL not in self.baseline:
                return "thin"
            return None
        if self.absent:
            return self.absent
        if self.awaits_baseline:  # a run that ended before it asked the baseline is inconclusive, not red
            return None
        return "new" if self.new else "ungraded"

    @cached_property
    def stands_alone(self) -> bool:
        """Whether it is a new case that failed and has no baseline result. Most of its own trials then decide."""
        return self.failed and self.must_pass == "new"

    @cached_property
    def passes_ahead(self) -> int:
        """Its passes here less its failures, over all trials."""
        return self.head.count(PASS) - self.head.count(FAIL)

    @cached_property
    def majority_is_open(self) -> bool:
        """Whether a case that stands alone should get more trials."""
        return -_FAILURES_AHEAD < self.passes_ahead < _PASSES_AHEAD and self.extra_count < _MOST_TRIALS_ALONE

    # What it shows.

    @cached_property
    def did_worse(self) -> bool:
        """Whether a smaller share of the trials passed here."""
        baseline_passes, baseline_trials, head_passes, head_trials = self.table
        return head_passes * baseline_trials < baseline_passes * head_trials

    def flips(self, trials: int | None = None) -> tuple[int, int]:
        """Losses and gains among the first so many pairs of trials, or among all."""
        pairs = list(zip(self.baseline[:trials], self.head, strict=False))
        return pairs.count((PASS, FAIL)), pairs.count((FAIL, PASS))

    @cached_property
    def _views(self) -> tuple[Outcomes, ...]:
        """The case as a whole, and then each check that failed here."""
        return Outcomes(self.baseline, self.head), *self.by_check.failed

    @cached_property
    def evidence_that_it_broke(self) -> float:
        """Half of the weight is on the case as a whole, and its checks share the other half."""
        whole, *checks = [self._evidence_in(view) for view in self._views]
        if not checks:
            return whole
        return log_mean([whole, *checks], [0.5] + [0.5 / self.by_check.check_count] * len(checks))

    @cached_property
    def fallen_check(self) -> Table | None:
        """The trials of the check that tells most against it; None if the case as a whole tells as much."""
        worst = max(self._views, key=self._evidence_in)
        if worst == self._views[0]:
            return None
        return table_of(*worst)

    def _evidence_in(self, view: Outcomes) -> float:
        if self.live:
            known = table_of(self.advisory, "")
            return log_mean([evidence_in_pairs(view.baseline, view.head, factor, known) for factor in BROKE])
        # Its first failure is why it is suspected, so only the trials after that are a fair sample.
        fresh = view.head[self.head.index(FAIL) + 1 :]
        return _evidence_in_one_block(table_of(view.baseline, fresh))

    @cached_property
    def evidence_in_all_pairs(self) -> tuple[float, ...]:
        """Against a live baseline, for each of the factors in ALL_FELL."""
        known = table_of(self.advisory, "")
        return tuple(evidence_in_pairs(self.baseline, self.head, factor, known) for factor in ALL_FELL)

    @cached_property
    def evidence_that_it_improved(self) -> float:
        """That the baseline is the one that broke."""
        if not self.looks_improved:
            return -math.inf
        if self.live:
            return log_mean([evidence_in_pairs(self.head, self.baseline, factor) for factor in BROKE])
        return _evidence_in_one_block(table_of(self.head, self.baseline))

    @cached_property
    def looks_improved(self) -> bool:
        """Whether it has only passed here, and mostly failed on the baseline."""
        mostly_failed = self.baseline.count(FAIL) > self.baseline.count(PASS)
        return mostly_failed and PASS in self.head and FAIL not in self.head

    @cached_property
    def suspicion(self) -> float:
        """Of the view that looks worst."""
        return max(self._suspicion_of(view) for view in self._views)

    def _suspicion_of(self, view: Outcomes) -> float:
        baseline = view.baseline
        if not self.live:
            if _evidence_in_one_block(table_of(baseline, FAIL * MOST_EXTRA_TRIALS)) < _WORTHWHILE:
                return 0
        elif PASS not in baseline or self.advisory.count(PASS) > self.advisory.count(FAIL):
            # A record in which it mostly failed may be older than its fix, so that yields to a pass on the live one.
            baseline += self.advisory
        return suspicion(table_of(baseline, view.head))

    @cached_property
    def may_have_regressed(self) -> bool:
        """Whether a suspected regression may still turn out to have fallen far."""
        return self.suspected and self.suspicion > (_GIVE_UP_LIVE if self.live else _GIVE_UP_STORED)

    @cached_property
    def at_worst(self) -> "Sample":
        """As if each ungraded trial had passed on the baseline and failed here. Itself, if none went ungraded."""
        if not self.compared:
            return self
        whole, *checks = [self._at_worst(view) for view in self._views]
        if whole == self._views[0]:
            return self
        return replace(self, **whole._asdict(), by_check=self.by_check._replace(failed=tuple(checks)))

    def _at_worst(self, view: Outcomes) -> Outcomes:
        # Until a trial fails, those that went ungraded make a case that could not run, which the rates govern.
        spared = 0 if self.failed else max(self.repeats, len(self.head) - len(self.head.lstrip(UNGRADED)))
        head = view.head[:spared] + view.head[spared:].replace(UNGRADED, FAIL)
        return Outcomes(view.baseline.replace(UNGRADED, PASS), head)

    @cached_property
    def in_doubt(self) -> bool:
        """Whether further trials could still confirm a suspected regression, with its ungraded ones at their worst."""
        if (self.must_pass and self.failed) or self.extra_count >= MOST_EXTRA_TRIALS:
            return False
        return self.at_worst.may_have_regressed

    @cached_property
    def rests_on_one_trial(self) -> bool:
        """Whether all that would excuse it is a single trial of a live baseline, which may have been unlucky."""
        return self.live and not self.advisory and len(self.head) == 1

    @cached_property
    def is_mostly_ungraded(self) -> bool:
        """Whether more extra trials would only be lost."""
        ungraded = self.head[self.repeats :].count(UNGRADED)
        if self.live:
            ungraded = max(ungraded, self.baseline[self.repeats :].count(UNGRADED))
        return ungraded > 3 and 2 * ungraded > self.extra_count


def _evidence_in_one_block(table: Table) -> float:
    return log_mean([evidence_in(table, factor) for factor in BROKE])


Samples = Mapping[CaseKey, Sample]
_shared_sample = lru_cache(maxsize=16384)(Sample)


def samples_of(
    manifest: Manifest, evidence: Evidence, only: Collection[CaseKey] | None = None
) -> dict[CaseKey, Sample]:
    """A sample for each planned case of a run that has a baseline, in the plan's order."""
    plan = manifest.plan
    live = plan.has_live_baseline
    baseline_cases = _BaselineCases(plan, manifest.execution.live_side or LiveSide())
    samples = {}
    for planned in plan.evals:
        for target in planned.targets:
            advisory = _advisory_outcomes(plan, target)
            for case, digest in planned.cases.items():
                key = (case, target)
                if only is not None and key not in only:
                    continue
                baseline = evidence.outcomes["baseline"].get(key, "")
                head = evidence.outcomes["head"].get(key, "")
                absent = baseline_cases.why_absent(key, digest, has_records=bool(baseline))
                if absent:
                    baseline = ""
                if live:  # it may have run further, in search of a broken ban
                    baseline = baseline[: max(len(head), planned.repeats)]
                by_check = _WHOLE
                if FAIL in head:
                    by_check = outcomes_by_check(evidence, key, Outcomes(baseline, head), strict=plan.gate.strict)
                traits = planned.for_case(case)
                samples[key] = _shared_sample(
                    baseline,
                    head,
                    planned.repeats,
                    live,
                    absent,
                    advisory.get(case, ""),
                    planned.runs_whole,
                    case in baseline_cases.new,
                    bool(traits.known_failure) and not traits.critical,
                    by_check,
                )
    return samples


_WHOLE = ByCheck()


def _advisory_outcomes(plan: Plan, target: str) -> dict[str, str]:
    """By case; empty without an advisory baseline."""
    if plan.advisory is None:
        return {}
    return plan.advisory.outcomes.get(target, {})


class _BaselineCases:
    """Which of this run's cases the baseline can speak of."""

    def __init__(self, plan: Plan, side: LiveSide) -> None:
        assert plan.baseline
        self._baseline = plan.baseline
        self._targets = {target.name for target in plan.baseline.targets}
        self._is_set_aside = side.flaw is not None
        self._unavailable = set(side.unavailable)
        self.new = set(side.new) if plan.has_live_baseline else set()
        self._stored_digests: dict[CaseKey, str] = {}
        for planned in plan.baseline.evals_by_ids_now():
            for target in planned.targets:
                self._stored_digests |= {(case, target): digest for case, digest in planned.cases.items()}

    def why_absent(self, key: CaseKey, digest: str, *, has_records: bool) -> MustPass | None:
        case, target = key
        if target not in self._targets:
            return "no_baseline"
        if self._baseline.kind == "live":
            if self._is_set_aside:
                return "new" if case in self.new else "not_base"
            return "new" if case in self._unavailable else None
        if key not in self._stored_digests:
            return "new"
        if self._stored_digests[key] != digest and not has_records:  # another judge graded it, so none were copied
            return "changed"
        return None
