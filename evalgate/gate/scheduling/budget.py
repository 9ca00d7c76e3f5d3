"""Shares out what is left of `max_extra_trials` within one round."""

from collections.abc import Mapping

from evalgate.gate.evidence import CaseKey
from evalgate.gate.scheduling.run import RunSoFar
from evalgate.gate.significance import budget_of


class Budget:
    """A live baseline's half of a pair is set aside with the half here, whether or not it comes to be run."""

    def __init__(self, run: RunSoFar, spare: float) -> None:
        self.run = run
        self.granted: dict[CaseKey, int] = {}  # how many extra trials each case is to have after this round
        self.left = budget_of(run.plan) * len(run.samples) // run.plan.case_count  # a shard gets its share
        self._spare = spare
        for key, sample in run.samples.items():
            self.left -= sample.extra_count
            if sample.paired:
                self.left -= max(sample.extra_count, len(run.outcomes(key, "baseline")) - sample.repeats)

    def cost_of(self, extra_counts: Mapping[CaseKey, int]) -> int:
        """Beyond what is run or granted already."""
        cost = 0
        for key, extra_count in extra_counts.items():
            sample = self.run.samples[key]
            more = max(0, extra_count - self.granted.get(key, sample.extra_count))
            cost += 2 * more if sample.paired else more
        return cost

    def grant(self, extra_counts: Mapping[CaseKey, int], *, share: float = 1, is_optional: bool = False) -> bool:
        """All of these or none, for at most that share of what is left. Optional ones also keep clear of the caps."""
        cost = self.cost_of(extra_counts)
        if cost > share * self.left or (is_optional and 2 * cost > self._spare):
            return False
        self.left -= cost
        self._spare -= cost
        for key, extra_count in extra_counts.items():
            if extra_count > self.granted.get(key, self.run.samples[key].extra_count):
                self.granted[key] = extra_count
        return True
