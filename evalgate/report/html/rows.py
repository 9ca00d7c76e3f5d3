"""The rows of the grid, in order. A large run lists every case in trouble, and a sample of the others."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple, TypeVar

from evalgate.gate.decision import CaseResult
from evalgate.report.html.markup import WORDS
from evalgate.report.report import Report

MOST_OTHER_ROWS = 1500
TONES = {disposition: word.lower() for disposition, word in WORDS.items()}
_TROUBLE = frozenset(["fail", "infra", "regressed"])
_FAILURES = ("behavior_failure", "infrastructure_failure")
_PLAIN = ("pass",)
_Item = TypeVar("_Item")


class CaseRow(NamedTuple):
    id: str
    cases: list[CaseResult]  # one for each target, the weightiest first
    marks: tuple[str, ...]  # the filters under which it shows


class Rows(NamedTuple):
    troubled: list[CaseRow]
    others: list[CaseRow]
    unlisted: int
    counts: Counter[str]  # of the cases that bear each mark, listed or not


def rows_of(report: Report) -> Rows:
    cases, evals = report.decision.cases, report.manifest.evals
    marked = [case for case in cases if _marks(case) != _PLAIN]
    counts = Counter(chain.from_iterable(map(_marks, marked)))
    counts["pass"] = report.decision.counts.passed

    weightiest = chain(report.blocking(), *report.outages().values(), report.excused(), marked)
    troubled = dict.fromkeys(case.id for case in weightiest if not _TROUBLE.isdisjoint(_marks(case)))
    notable = (case.id for case in marked if case.id not in troubled)
    sample = dict.fromkeys(islice(notable, MOST_OTHER_ROWS // 2))
    for case_id in _in_turns([planned.cases for planned in evals]):
        if len(sample) == MOST_OTHER_ROWS:
            break
        if case_id not in troubled:
            sample[case_id] = None

    found: dict[str, list[CaseResult]] = {case_id: [] for case_id in troubled}
    for case in cases:
        if case.id in sample or case.id in troubled:
            found.setdefault(case.id, []).append(case)
    rows = [_row(alike) for alike in found.values()]
    others = sorted(rows[len(troubled) :], key=lambda row: row.marks == _PLAIN)
    unlisted = sum(len(planned.cases) for planned in evals) - len(rows)
    return Rows(rows[: len(troubled)], others, unlisted, counts)


def fairly(rows: Sequence[CaseRow]) -> Iterator[CaseRow]:
    """One of each eval and kind of result in turn, so that a large eval does not crowd out the others."""
    kinds: dict[object, list[CaseRow]] = {}
    for row in rows:
        kinds.setdefault((row.cases[0].eval.id, row.marks), []).append(row)
    return _in_turns(list(kinds.values()))


def _in_turns(groups: Sequence[Iterable[_Item]]) -> Iterator[_Item]:
    return filter(None, chain.from_iterable(zip_longest(*groups)))


def _row(cases: list[CaseResult]) -> CaseRow:
    if len(cases) == 1:
        return CaseRow(cases[0].id, cases, _marks(cases[0]))
    cases.sort(
        key=lambda case: (case.disposition not in _FAILURES, case.excused, case.disposition != "behavior_failure")
    )
    return CaseRow(cases[0].id, cases, tuple(dict.fromkeys(chain.from_iterable(map(_marks, cases)))))


def _marks(case: CaseResult) -> tuple[str, ...]:
    marks: tuple[str, ...] = (TONES[case.disposition],)
    # An outage is `undecided` too, which its own mark says better.
    if case.change in ("regressed", "improved", "new") or (case.change == "undecided" and marks == ("fail",)):
        marks += ("edited" if case.edited and case.change == "new" else case.change,)
    if case.excused:
        marks += ("excused",)
    if case.flaky:
        marks += ("flaky",)
    if case.disposition == "passed":
        for entry in case.planned:
            if entry.soft_misses:
                return (*marks, "soft")
    return marks
