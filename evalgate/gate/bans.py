"""A ban on a tool that is broken here, and never on the baseline, blocks on sight."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from evalgate.base.manifest import Plan
from evalgate.base.records import Side
from evalgate.gate.evidence import AttemptSummary, CaseKey, CheckSummary, Evidence
from evalgate.gate.samples import Sample


class _Ban(NamedTuple):
    target: str
    eval: str
    check: CheckSummary

    def is_same(self, other: "_Ban") -> bool:
        """By what it forbids, in whichever eval. A private record does not say that, and then its place decides."""
        if self.target != other.target:
            return False
        if self.check.asks and other.check.asks:
            return (self.check.kind, self.check.asks) == (other.check.kind, other.check.asks)
        return (self.eval, self.check.id) == (other.eval, other.check.id)

    def is_among(self, known: Collection["_Ban"]) -> bool:
        """`only_tools` bans many tools, and calling one of them excuses no other."""
        same = [other.check.banned_tools for other in known if self.is_same(other)]
        if not same:
            return False
        return not all(same) or set(self.check.banned_tools) <= set().union(*same)


def newly_broken_bans(
    plan: Plan, evidence: Evidence, samples: Mapping[CaseKey, Sample]
) -> dict[CaseKey, AttemptSummary]:
    """The cases that broke one, each with the first attempt that did."""
    if plan.gate.mode != "regression" or not evidence.broke_tool_ban["head"]:
        return {}
    known = {ban for _, _, ban in _broken_bans(plan, evidence, "baseline")}
    if plan.advisory and plan.advisory.same_commit:  # an older commit may have broken what the base branch now keeps
        known |= {ban for _, _, ban in _broken_bans(plan, evidence, "advisory")}

    found: dict[CaseKey, AttemptSummary] = {}
    for key, attempt, ban in _broken_bans(plan, evidence, "head"):
        if key not in samples or ban.is_among(known):
            continue
        sample = samples[key]
        if sample.known_failure and (sample.absent or sample.new):  # the ban may be the very failure that is known
            continue
        found.setdefault(key, attempt)
    return found


def _broken_bans(plan: Plan, evidence: Evidence, side: Side) -> Iterator[tuple[CaseKey, AttemptSummary, _Ban]]:
    for key in evidence.broke_tool_ban[side]:
        _, target = key
        for attempt in evidence.trials(key, side).values():
            if attempt.failure is None:
                continue
            for check in attempt.failure.checks:
                if check.failed and check.bans_tool and (plan.gate.strict or not check.soft):
                    yield key, attempt, _Ban(target, attempt.failure.eval, check)
