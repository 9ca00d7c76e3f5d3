"""Pass rates by tag, and the floors on them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from evalgate.base.manifest import Plan, PlannedEval
from evalgate.base.text import percent_rounded_down
from evalgate.gate.comparison_rules import on_target
from evalgate.gate.decision import CaseResult, TagResult, Violation, keys_of
from evalgate.gate.metrics import count


def has_tag(planned: PlannedEval, tag: str) -> bool:
    """In any letter case, since a spreadsheet's rows rarely agree on one."""
    return tag.casefold() in map(str.casefold, planned.tags)


def tag_results(plan: Plan, cases: Sequence[CaseResult]) -> list[TagResult]:
    """One for each tag and target, first those with a floor."""
    floors = {tag.casefold(): floor for tag, floor in plan.gate.by_tag.items()}
    groups = defaultdict(list)
    for case in cases:
        for tag in dict.fromkeys(map(str.casefold, case.eval.tags)):
            groups[tag, case.target].append(case)
    results = [TagResult(tag, target, count(group), floors.get(tag)) for (tag, target), group in groups.items()]
    return sorted(results, key=lambda result: result.floor is None)


def missed_floors(plan: Plan, results: Sequence[TagResult], cases: Sequence[CaseResult]) -> Iterator[Violation]:
    """Below its floor, each failure with the tag is a cause, forgiven or not."""
    for result in results:
        if result.floor and result.is_below_floor:
            rate = percent_rounded_down(result.counts.pass_rate or 0)
            floor = f"{result.floor * 100:g}%"
            reason = f"the pass rate of {rate} for {_name(plan, result)} is below its minimum of {floor}"
            yield Violation(reason, keys_of(case for case in _tagged(cases, result) if case.failed))


def unmeasured_floors(plan: Plan, results: Sequence[TagResult], cases: Sequence[CaseResult]) -> Iterator[Violation]:
    """A tag's few cases can all be among the outages that the whole suite's rate allows."""
    for result in results:
        if not result.floor or result.is_below_floor:
            continue
        counts = result.counts
        lost_share = counts.infrastructure_failure / counts.planned
        if not counts.graded or lost_share > plan.gate.max_infrastructure_rate:
            graded = f"{counts.graded:,} of {counts.planned:,} graded"
            reason = f"{_name(plan, result)} has a floor, and too few of its cases ran ({graded})"
            yield Violation(reason, keys_of(case for case in _tagged(cases, result) if not case.graded))


def _tagged(cases: Sequence[CaseResult], result: TagResult) -> list[CaseResult]:
    return [case for case in cases if case.target == result.target and has_tag(case.eval, result.tag)]


def _name(plan: Plan, result: TagResult) -> str:
    return f"the tag `{result.tag}`{on_target(plan, result.target)}"
