"""The rows of the grid, in order. A large run lists every case in trouble, and a sample of the others."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from evalgate.gate.decision import CaseResult
from evalgate.report.causes import Cause
from evalgate.report.changes import kind_of
from evalgate.report.html.markup import TONES
from evalgate.report.report import Report

MOST_OTHER_ROWS = 1500
MOST_CAUSES = 10
_PLAIN = ("pass",)
CHANGES = ("regressed", "undecided", "fixed", "new", "edited")


class CaseRow(NamedTuple):
    id: str
    cases: list[CaseResult]  # one for each target, the weightiest first
    marks: tuple[str, ...]  # the filters under which it shows


class Rows(NamedTuple):
    troubled: list[CaseRow]
    others: list[CaseRow]
    unlisted: int
    counts: Counter[str]  # of the rows that bear each mark, listed or not


def causes_of(report: Report) -> list[Cause]:
    return [*report.blocking, *report.outages, *report.tolerated]


def rows_of(report: Report, named: Container[str]) -> Rows:
    """The `named` cases have links to them, so they are always listed."""
    causes = causes_of(report)
    numbers = {case.key: number for number, cause in enumerate(causes[:MOST_CAUSES], 1) for case in cause.cases}
    found: dict[str, list[CaseResult]] = {}
    for case in chain.from_iterable(cause.cases for cause in causes):
        found.setdefault(case.id, []).append(case)
    in_trouble = len(found)
    for case in report.decision.cases:
        if case.disposition in ("passed", "skipped"):
            found.setdefault(case.id, []).append(case)

    def row(cases: list[CaseResult]) -> CaseRow:
        marks = dict.fromkeys(mark for case in cases for mark in _marks(report, case))
        marks |= dict.fromkeys(f"cause-{numbers[case.key]}" for case in cases if case.key in numbers)
        if len(cases) > 1:
            marks = _across_targets(marks, cases)
        return CaseRow(cases[0].id, cases, (*marks, "named") if cases[0].id in named else tuple(marks))

    rows = list(map(row, found.values()))
    calm = sorted(rows[in_trouble:], key=lambda row: ("named" not in row.marks, row.marks == _PLAIN))
    sample = {row.id for row in islice(fairly(calm), MOST_OTHER_ROWS)}
    counts = Counter(chain.from_iterable(row.marks for row in rows))
    return Rows(rows[:in_trouble], [row for row in calm if row.id in sample], len(calm) - len(sample), counts)


def fairly(rows: Sequence[CaseRow]) -> Iterator[CaseRow]:
    """One of each eval and kind of result in turn, so that a large eval does not crowd out the others."""
    kinds: dict[object, list[CaseRow]] = {}
    for row in rows:
        kinds.setdefault((row.cases[0].eval.id, row.marks), []).append(row)
    return filter(None, chain.from_iterable(zip_longest(*kinds.values())))


def _across_targets(marks: dict[str, None], cases: Sequence[CaseResult]) -> dict[str, None]:
    """A row has passed only if it did on every target, and blocks if it does on any."""
    untrue = {"pass"} if any(case.disposition != "passed" for case in cases) else set()
    untrue |= {"tolerated"} if "blocks" in marks else set()
    disagree = ["disagree"] if {"pass", "fail"} <= marks.keys() else []
    return dict.fromkeys(mark for mark in (*marks, *disagree) if mark not in untrue)


def _marks(report: Report, case: CaseResult) -> Iterator[str]:
    yield TONES[case.disposition]
    if case.disposition == "behavior_failure":
        yield "blocks" if report.blocks(case) else "tolerated"
    if (kind := kind_of(report, case)) in CHANGES:
        yield kind
    if case.flaky:
        yield "flaky"
    if case.disposition == "passed" and any(entry.soft_misses for entry in case.planned):
        yield "soft"
