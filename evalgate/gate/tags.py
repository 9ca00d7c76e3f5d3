"""Pass rates by tag, and the floors on them."""

import math
from collections.abc import Iterator, Sequence

from evalgate.base.records import Manifest, PlannedEval
from evalgate.gate.decision import CaseResult, Counts, TagResult
from evalgate.gate.metrics import count


def has_tag(planned: PlannedEval, tag: str) -> bool:
    """In any letter case, since a spreadsheet's rows rarely agree on one."""
    return tag.casefold() in map(str.casefold, planned.tags)


def tag_results(manifest: Manifest, cases: Sequence[CaseResult]) -> list[TagResult]:
    """Each target's own, first those with a floor."""
    floors = {tag.casefold(): floor for tag, floor in manifest.gate.by_tag.items()}
    groups: dict[tuple[str, str], list[CaseResult]] = {}
    for case in cases:
        for tag in dict.fromkeys(map(str.casefold, case.eval.tags)):
            groups.setdefault((tag, case.target), []).append(case)
    results = (TagResult(tag, target, count(own), floors.get(tag)) for (tag, target), own in groups.items())
    return sorted(results, key=lambda result: result.floor is None)


def has_any_tag(case: CaseResult, results: Sequence[TagResult]) -> bool:
    """Whether it counts toward any of these results, each of which is one target's."""
    return any(case.target == each.target and has_tag(case.eval, each.tag) for each in results)


def missed_floors(manifest: Manifest, results: Sequence[TagResult]) -> Iterator[str]:
    for result in (result for result in results if result.is_below_floor):
        rate = math.floor((result.counts.pass_rate or 0) * 1000) / 1000  # never rounded up to the floor
        floor = f"its minimum of {(result.floor or 0) * 100:g}%"
        yield f"the pass rate of {rate:.1%} for {_named(manifest, result)} is below {floor}"


def unmeasured_floors(manifest: Manifest, results: Sequence[TagResult]) -> Iterator[str]:
    """A tag's few cases can all be among the outages that the whole suite's rate allows."""
    for result in (result for result in results if result.floor and not result.is_below_floor):
        counts, rules = result.counts, manifest.gate
        if not counts.graded or _lost(counts) > rules.max_infrastructure_rate:
            graded = f"{counts.graded:,} of {counts.planned:,} graded"
            yield f"{_named(manifest, result)} has a floor, and too few of its cases ran ({graded})"


def _lost(counts: Counts) -> float:
    return counts.infrastructure_failure / counts.planned


def _named(manifest: Manifest, result: TagResult) -> str:
    return f"the tag `{result.tag}`" + (f" on `{result.target}`" if len(manifest.targets) > 1 else "")
