"""A run as it stands between two rounds."""

from collections.abc import Mapping
from functools import cached_property
from typing import Literal, NamedTuple

from evalgate.base.frozen import frozen
from evalgate.base.manifest import Manifest, Plan
from evalgate.base.records import Side
from evalgate.gate.bans import newly_broken_bans
from evalgate.gate.decision import Decision
from evalgate.gate.evidence import MISSING, CaseKey, Evidence
from evalgate.gate.outages import are_too_many, never_ran
from evalgate.gate.samples import Samples, samples_of
from evalgate.gate.significance import confirmed_alone
from evalgate.gate.suite_change import SuiteSample, suites_by_target
from evalgate.gate.verdict import decide

# What a round costs. A batch takes long however small it is, and some tools can only run their whole suite again.
Pace = Literal["single", "batch", "whole"]
MOST_NAMED = 10  # about as many failures as a comment names unfolded
USUAL_WHOLE_RUNS = 12  # again, for the sake of one case


class Wanted(NamedTuple):
    key: CaseKey
    side: Side
    trial: int


@frozen
class RunSoFar:
    manifest: Manifest
    evidence: Evidence
    paces: Mapping[CaseKey, Pace]  # of the cases that this process runs: all of them, or a shard's

    @property
    def plan(self) -> Plan:
        return self.manifest.plan

    @cached_property
    def samples(self) -> Samples:
        return samples_of(self.manifest, self.evidence, self.paces)

    @cached_property
    def suites(self) -> dict[str, SuiteSample]:
        return suites_by_target(self.samples)

    @cached_property
    def confirmed(self) -> set[CaseKey]:
        return set(confirmed_alone(self.plan, self.samples))

    @cached_property
    def broken_bans(self) -> list[CaseKey]:
        return list(newly_broken_bans(self.plan, self.evidence, self.samples))

    @cached_property
    def decision(self) -> Decision:
        return decide(self.manifest, self.evidence)

    @property
    def is_red(self) -> bool:
        if self.plan.shard:  # only the merge can test the suite, or knows every ban that the baseline broke
            return bool(self.confirmed) and self.plan.gate.mode == "regression"
        return self.decision.verdict == "failed"

    @cached_property
    def may_be_cleared(self) -> bool:
        """Whether ruling out a fall is worth trials: the comparison gates, and no outage bars a green verdict."""
        lost = never_ran(self.evidence, self.samples)
        return self.plan.gate.mode == "regression" and not are_too_many(self.plan, lost)

    def cases_of(self, target: str) -> Samples:
        """Those of its suite."""
        return {(case, of): sample for (case, of), sample in self.samples.items() if of == target and sample.comparable}

    def calls_agent(self, target: str) -> bool:
        """Stored answers are the same however often they are read."""
        return not self.plan.regraded and any(info.calls_agent for info in self.plan.targets if info.name == target)

    def outcomes(self, key: CaseKey, side: Side) -> str:
        return self.evidence.outcomes[side].get(key, "")

    def missing_trials(self, key: CaseKey, side: Side, trials: int) -> list[Wanted]:
        """What one side lacks of the first so many."""
        outcomes = self.outcomes(key, side).ljust(trials, MISSING)
        return [Wanted(key, side, index + 1) for index in range(trials) if outcomes[index] == MISSING]
