"""Sets each case's trials beside the baseline's, and says what that one case shows."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache

from evalgate.base.records import Manifest
from evalgate.gate.decision import MustPass
from evalgate.gate.evidence import FAIL, MISSING, PASS, UNGRADED, CaseKey, Evidence
from evalgate.gate.exact import Table, fisher_p

ENOUGH_REPEATS = 5  # a stored baseline with fewer is thin

# After this many fresh trials a case is tested, at this share of its level. The planned trials get the rest.
LOOKS = {6: 0.15, 12: 0.2, 24: 0.1, 60: 0.4}
PLANNED_LOOK = 1 - sum(LOOKS.values())
LAST_LOOK = max(LOOKS)
WHOLE_RUNS_LOOK = 12  # stands for the last, where each trial is a run of the whole suite

# A case is followed while its rate is this far below the baseline's, give or take a few trials.
# These decide only where trials are spent, so the false-alarm bound does not rest on them.
_FALL = 0.45
_SLACK_LIVE, _SLACK_GUIDED, _SLACK_STORED = 1.3, 0.95, 2.6
_WORTHWHILE_P = 0.005  # the least that a stored baseline must be able to show


def _table(before: str, here: str) -> Table:
    passes_before, passes_here = before.count(PASS), here.count(PASS)
    return Table(passes_before, passes_before + before.count(FAIL), passes_here, passes_here + here.count(FAIL))


@dataclass(frozen=True, eq=False)
class Sample:
    """One case's outcomes on both sides. Cases with the same outcomes share one, and so its arithmetic."""

    before: str
    here: str
    repeats: int
    live: bool
    absent: MustPass | None  # why the baseline has no such case
    hinted: str = ""  # its outcomes in a stored run that guides a live one; they decide only where trials are spent
    pooled_look: int = LAST_LOOK

    @cached_property
    def planned(self) -> Table:
        return _table(self.before[: self.repeats] if self.live else self.before, self.here[: self.repeats])

    @cached_property
    def failed(self) -> bool:
        return self.planned.passes_here < self.planned.trials_here

    @cached_property
    def compared(self) -> bool:
        return bool(self.planned.trials_before and self.planned.trials_here)

    @cached_property
    def suspect(self) -> bool:
        """The tests of fresh trials rest on this: no outcome of the baseline or of a fresh trial has a say."""
        return self.failed and self.compared

    @cached_property
    def beside_hint(self) -> Table:
        """A case that the guide lacks may have been steady."""
        return _table(self.hinted or PASS * ENOUGH_REPEATS, self.here[: self.repeats])

    @cached_property
    def did_worse(self) -> bool:
        passes_before, trials_before, passes_here, trials_here = self.planned
        return passes_here * trials_before < passes_before * trials_here

    @cached_property
    def thin(self) -> bool:
        return not self.live and 0 < self.planned.trials_before < ENOUGH_REPEATS

    @cached_property
    def must_pass(self) -> MustPass | None:
        if not self.planned.trials_before:
            # A run that ended before it asked the baseline is inconclusive, not red.
            return self.absent or (None if self.awaits_baseline else "ungraded")
        return "thin" if self.thin and FAIL not in self.before else None

    @cached_property
    def fresh(self) -> int:
        """How many extra trials were begun, on each side that takes them."""
        return max(0, len(self.here) - self.repeats, len(self.before) - self.repeats if self.live else 0)

    @cached_property
    def awaits_baseline(self) -> bool:
        """Whether a live baseline has yet to run the planned trials of a case that was graded here."""
        owed = MISSING in self.before.ljust(self.repeats, MISSING)[: self.repeats]
        return self.live and owed and not self.absent and self.planned.trials_here > 0

    @cached_property
    def unfinished(self) -> bool:
        """Whether a run was cut short in the middle of this case's extra trials."""
        return self.fresh > 0 and not self._reached(self.fresh)

    def _reached(self, fresh: int) -> bool:
        sides = (self.here, self.before) if self.live else (self.here,)
        end = self.repeats + fresh
        return all(len(side) >= end and MISSING not in side[self.repeats : end] for side in sides)

    def _at(self, fresh: int) -> Table:
        """Without the planned trials here: their failure is why the case was picked."""
        end = self.repeats + fresh
        return _table(self.before[:end] if self.live else self.before, self.here[self.repeats : end])

    def p_at(self, look: int) -> float:
        return fisher_p(self._at(look)) if self._reached(look) else 1.0

    @cached_property
    def fresh_p(self) -> float:
        """One p-value for all the looks at fresh trials."""
        return min(self.p_at(look) / share for look, share in LOOKS.items())

    @cached_property
    def planned_p(self) -> float:
        return fisher_p(self.planned) / PLANNED_LOOK

    def flips(self, trials: int | None = None) -> tuple[int, int]:
        """Losses and gains among the first so many pairs of trials."""
        pairs = list(zip(self.before[:trials], self.here, strict=False))
        return pairs.count((PASS, FAIL)), pairs.count((FAIL, PASS))

    @cached_property
    def drop(self) -> float:
        """The baseline's rate less the rate here, over every trial of a case that is compared."""
        table = _table(self.before, self.here)
        return table.passes_before / table.trials_before - table.passes_here / table.trials_here

    @cached_property
    def looks_fallen(self) -> bool:
        """Whether a suspect may still turn out to have fallen far."""
        passes_before, trials_before, passes, trials = self._at(self.fresh)
        rate = passes_before / trials_before
        if self.live:
            return passes_before > 0 and passes <= (rate - _FALL) * trials + (
                _SLACK_GUIDED if self.hinted else _SLACK_LIVE
            )
        least_p = fisher_p(Table(passes_before, trials_before, 0, LAST_LOOK))
        return least_p <= _WORTHWHILE_P and passes <= max(0, rate - _FALL) * trials + rate * _SLACK_STORED

    @cached_property
    def at_worst(self) -> "Sample":
        """As if each ungraded trial had passed on the baseline and failed here. Itself, if none went ungraded."""
        first = 0 if self.failed else self.repeats  # otherwise a planned one makes a case that could not run
        before = self.before.replace(UNGRADED, PASS)
        here = self.here[:first] + self.here[first:].replace(UNGRADED, FAIL)
        whole = not self.compared or (before, here) == (self.before, self.here)
        return (
            self
            if whole
            else _sample(before, here, self.repeats, self.live, self.absent, self.hinted, self.pooled_look)
        )

    @cached_property
    def in_doubt(self) -> bool:
        """Whether further trials could still confirm that a suspect fell, with its ungraded ones at their worst."""
        if self.must_pass or self.fresh >= LAST_LOOK:
            return False
        # A steady case can fail once on the baseline, too, and that must not hide its fall.
        may_be_steady = self.hinted.count(PASS) >= self.hinted.count(FAIL)
        return self.at_worst.looks_fallen or (self.live and len(self.before) == 1 and may_be_steady)

    @cached_property
    def worth_more(self) -> bool:
        """Whether a suspect that is not yet confirmed should get more trials."""
        sides = (self.here, self.before) if self.live else (self.here,)
        ungraded = max(side[self.repeats :].count(UNGRADED) for side in sides)
        return self.in_doubt and not (self.fresh >= min(LOOKS) and 2 * ungraded > self.fresh)


_sample = lru_cache(maxsize=4096)(Sample)


def samples_of(
    manifest: Manifest, evidence: Evidence, only: Collection[CaseKey] | None = None
) -> dict[CaseKey, Sample]:
    """A sample for each planned case of a run that has a baseline, in the plan's order."""
    assert manifest.baseline
    live = manifest.baseline.kind == "live"
    covered = {target.name for target in manifest.baseline.targets}
    stored = {planned.id: planned for planned in manifest.baseline.evals}
    before, here = evidence.outcomes["baseline"], evidence.outcomes["head"]
    hints = manifest.guide.outcomes if manifest.guide else {}
    samples = {}
    for planned in manifest.evals:
        earlier, repeats = planned if live else stored.get(planned.id), planned.repeats
        look = WHOLE_RUNS_LOOK if planned.runs_whole else LAST_LOOK
        for target in planned.targets:
            digests = earlier.cases if earlier and target in earlier.targets else {}
            for case, digest in planned.cases.items():
                key = (case, target)
                if only is not None and key not in only:
                    continue
                absent: MustPass | None = None
                if target not in covered:
                    absent = "no_baseline"
                elif digests.get(case) != digest:
                    absent = "changed" if case in digests else "new"
                outcomes = ("" if absent else before.get(key, ""), here.get(key, ""))
                if planned.known_failure and not planned.for_case(case).critical:  # it takes no part in any test
                    outcomes = ("", "")
                samples[key] = _sample(*outcomes, repeats, live, absent, hints.get(target, {}).get(case, ""), look)
    return samples
