"""Which failures keep a run from passing. It changes no verdict: outputs say it beside each failure."""

from collections.abc import Sequence

from evalgate.base.records import Manifest
from evalgate.gate.decision import CaseResult, TagResult, ThresholdResult
from evalgate.gate.evidence import CaseKey
from evalgate.gate.metrics import count, held_apart
from evalgate.gate.tags import has_any_tag
from evalgate.gate.thresholds import shortfall


def blocking_cases(
    manifest: Manifest, cases: Sequence[CaseResult], tags: Sequence[TagResult], thresholds: Sequence[ThresholdResult]
) -> frozenset[CaseKey]:
    """Of a run that did not pass."""
    rules = manifest.gate
    has_allowance = rules.mode == "all" and rules.min_pass_rate is not None
    doubt_blocks = rules.mode == "regression" and rules.on_doubt == "inconclusive"
    low_tags = [each for each in tags if each.is_below_floor]
    missed = [each for each in thresholds if each.holds is False]
    low_targets = set[str]()
    for own in held_apart(manifest, cases).values():
        if not (rate := count(own).pass_rate) or rate < (rules.min_pass_rate or 0):
            low_targets.update(case.target for case in own)

    def blocks(case: CaseResult) -> bool:
        if any(shortfall(case, each) is not None for each in missed):
            return True
        if case.excused:
            return doubt_blocks and case.change == "undecided"
        return not has_allowance or case.eval.critical or case.target in low_targets or has_any_tag(case, low_tags)

    return frozenset(case.key for case in cases if case.disposition == "behavior_failure" and blocks(case))
