"""Sets each case's trials beside the baseline's, and says what that one case shows.

A case's planned trials are its repeats. Its extra trials follow them.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache

from evalgate.base.manifest import LiveSide, Manifest, Plan
from evalgate.gate.decision import MustPass
from evalgate.gate.evidence import FAIL, MISSING, PASS, UNGRADED, CaseKey, Evidence
from evalgate.gate.exact import Table, fisher_p

ENOUGH_REPEATS = 5  # a stored baseline with fewer is thin

# Alpha spending: after this many extra trials (a look) a case is tested, at this share of its level.
# The planned trials get the rest.
LOOKS = {6: 0.15, 12: 0.2, 24: 0.1, 60: 0.4}
PLANNED_LOOK = 1 - sum(LOOKS.values())
LAST_LOOK = max(LOOKS)
WHOLE_RUNS_LOOK = 12  # stands for the last, where each trial is a run of the whole suite

# A case is followed while its rate is this far below the baseline's, give or take a few trials.
# These decide only where trials are spent, so the false-alarm bound does not rest on them.
_FALL = 0.45
_SLACK_LIVE = 1.3
_SLACK_WITH_ADVISORY = 0.95
_SLACK_STORED = 2.6
_WORTHWHILE_P = 0.005  # the least that a stored baseline must be able to show

# A new case with no baseline result is run until its passes or its failures are this far ahead, or this often.
_PASSES_AHEAD = 3
_FAILURES_AHEAD = 5
_MOST_TRIALS_ALONE = 12


def _table(baseline: str, head: str) -> Table:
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
    advisory: str = ""  # its outcomes in an advisory baseline, which decide only where trials are spent
    pooled_look: int = LAST_LOOK  # at which it is tested in a group with others
    new: bool = False  # the base branch lacks the case, though a live baseline can be asked it

    @cached_property
    def planned(self) -> Table:
        """The planned trials. All those of a stored baseline count, however many repeats it had."""
        baseline = self.baseline[: self.repeats] if self.live else self.baseline
        return _table(baseline, self.head[: self.repeats])

    @cached_property
    def failed(self) -> bool:
        """Whether a planned trial failed here."""
        return self.planned.head_passes < self.planned.head_trials

    @cached_property
    def compared(self) -> bool:
        """Whether both sides graded a planned trial."""
        return bool(self.planned.baseline_trials and self.planned.head_trials)

    @cached_property
    def suspected(self) -> bool:
        """Whether it is a suspected regression.

        No outcome of the baseline or of an extra trial has a say in that. The tests of extra trials rest on this.
        """
        return self.failed and self.compared

    @cached_property
    def against_advisory(self) -> Table:
        """The planned trials here, beside an advisory baseline's. A case that it lacks may have been steady."""
        baseline = self.advisory or PASS * ENOUGH_REPEATS
        return _table(baseline, self.head[: self.repeats])

    @cached_property
    def did_worse(self) -> bool:
        """Whether a smaller share of the planned trials passed here."""
        baseline_passes, baseline_trials, head_passes, head_trials = self.planned
        return head_passes * baseline_trials < baseline_passes * head_trials

    @cached_property
    def thin(self) -> bool:
        return not self.live and 0 < self.planned.baseline_trials < ENOUGH_REPEATS

    @cached_property
    def must_pass(self) -> MustPass | None:
        """Why the baseline cannot excuse a failure of this case; None if it can."""
        if self.planned.baseline_trials:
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

    @cached_property
    def paired(self) -> bool:
        """Whether each of its extra trials is run on both sides."""
        return self.live and not self.stands_alone

    @cached_property
    def awaits_baseline(self) -> bool:
        """Whether a live baseline has yet to run the planned trials of a case that was graded here."""
        if not self.live or self.absent or not self.planned.head_trials:
            return False
        return len(self.baseline) < self.repeats or MISSING in self.baseline[: self.repeats]

    @property
    def head_extra(self) -> str:
        return self.head[self.repeats :]

    @cached_property
    def _extra_by_side(self) -> tuple[str, ...]:
        """The outcomes of the extra trials, on each side that takes them."""
        if self.paired:
            return self.head_extra, self.baseline[self.repeats :]
        return (self.head_extra,)

    @cached_property
    def extra_count(self) -> int:
        """How many extra trials were begun, on the side that has most."""
        return max(len(outcomes) for outcomes in self._extra_by_side)

    def cost_of(self, extra_count: int) -> int:
        """What so many extra trials take of the budget, which counts both sides."""
        return extra_count * len(self._extra_by_side)

    @cached_property
    def unfinished(self) -> bool:
        """Whether a run was cut short in the middle of this case's extra trials."""
        return self.extra_count > 0 and not self._has_run(self.extra_count)

    def _has_run(self, extra_count: int) -> bool:
        """Whether the first so many extra trials all have a record."""
        return all(
            len(outcomes) >= extra_count and MISSING not in outcomes[:extra_count] for outcomes in self._extra_by_side
        )

    def _table_at(self, extra_count: int) -> Table:
        """After so many extra trials. The planned trials here are left out: their failure is why it was picked."""
        baseline = self.baseline[: self.repeats + extra_count] if self.live else self.baseline
        return _table(baseline, self.head_extra[:extra_count])

    def p_at(self, look: int) -> float:
        """The p-value after so many extra trials, or 1 if the case did not get that far."""
        if not self._has_run(look):
            return 1.0
        return fisher_p(self._table_at(look))

    @cached_property
    def extra_p(self) -> float:
        """One p-value for all the looks at extra trials."""
        return min(self.p_at(look) / share for look, share in LOOKS.items())

    @cached_property
    def planned_p(self) -> float:
        return fisher_p(self.planned) / PLANNED_LOOK

    def flips(self, trials: int | None = None) -> tuple[int, int]:
        """Losses and gains among the first so many pairs of trials, or among all."""
        pairs = list(zip(self.baseline[:trials], self.head, strict=False))
        return pairs.count((PASS, FAIL)), pairs.count((FAIL, PASS))

    @cached_property
    def drop(self) -> float:
        """The baseline's rate less the rate here, over every trial of a case that is compared."""
        table = _table(self.baseline, self.head)
        return table.baseline_passes / table.baseline_trials - table.head_passes / table.head_trials

    @cached_property
    def may_have_regressed(self) -> bool:
        """Whether a suspected regression may still turn out to have fallen far."""
        baseline_passes, baseline_trials, head_passes, head_trials = self._table_at(self.extra_count)
        rate_before = baseline_passes / baseline_trials
        if self.live:
            slack = _SLACK_WITH_ADVISORY if self.advisory else _SLACK_LIVE
            return baseline_passes > 0 and head_passes <= (rate_before - _FALL) * head_trials + slack
        p_if_all_fail = fisher_p(Table(baseline_passes, baseline_trials, 0, LAST_LOOK))
        if p_if_all_fail > _WORTHWHILE_P:
            return False
        return head_passes <= max(0, rate_before - _FALL) * head_trials + rate_before * _SLACK_STORED

    @cached_property
    def at_worst(self) -> "Sample":
        """As if each ungraded trial had passed on the baseline and failed here. Itself, if none went ungraded."""
        if not self.compared:
            return self
        baseline = self.baseline.replace(UNGRADED, PASS)
        if self.failed:
            head = self.head.replace(UNGRADED, FAIL)
        else:  # an ungraded planned trial then makes a case that could not run, and not a failure
            head = self.head[: self.repeats] + self.head_extra.replace(UNGRADED, FAIL)
        if baseline == self.baseline and head == self.head:
            return self
        return _shared_sample(
            baseline, head, self.repeats, self.live, self.absent, self.advisory, self.pooled_look, self.new
        )

    @cached_property
    def in_doubt(self) -> bool:
        """Whether further trials could still confirm a suspected regression, with its ungraded ones at their worst."""
        if self.must_pass or self.extra_count >= LAST_LOOK:
            return False
        if self.at_worst.may_have_regressed:
            return True
        # A steady case can fail once on the baseline, too, and that must not hide its fall.
        may_be_steady = self.advisory.count(PASS) >= self.advisory.count(FAIL)
        return self.live and len(self.baseline) == 1 and may_be_steady

    @cached_property
    def worth_more(self) -> bool:
        """Whether a suspected regression that is not yet confirmed should get more trials."""
        ungraded = max(outcomes.count(UNGRADED) for outcomes in self._extra_by_side)
        is_mostly_ungraded = self.extra_count >= min(LOOKS) and 2 * ungraded > self.extra_count
        return self.in_doubt and not is_mostly_ungraded


_shared_sample = lru_cache(maxsize=4096)(Sample)


def samples_of(
    manifest: Manifest, evidence: Evidence, only: Collection[CaseKey] | None = None
) -> dict[CaseKey, Sample]:
    """A sample for each planned case of a run that has a baseline, in the plan's order."""
    plan = manifest.plan
    live = plan.has_live_baseline
    baseline_cases = _BaselineCases(plan, manifest.execution.live_side or LiveSide())
    samples = {}
    for planned in plan.evals:
        pooled_look = WHOLE_RUNS_LOOK if planned.runs_whole else LAST_LOOK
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
                traits = planned.for_case(case)
                if traits.known_failure and not traits.critical:  # it takes no part in any test
                    baseline = head = ""
                is_new = case in baseline_cases.new
                samples[key] = _shared_sample(
                    baseline, head, planned.repeats, live, absent, advisory.get(case, ""), pooled_look, is_new
                )
    return samples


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
