"""The rows of the grid, in order. A large run lists every case in trouble, and a sample of the others."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from evalgate.gate.decision import CaseResult
from evalgate.gate.evidence import CaseKey
from evalgate.report.causes import Cause
from evalgate.report.changes import kind_of
from evalgate.report.html.markup import TONES
from evalgate.report.report import Report, missed_a_soft_check

MOST_OTHER_ROWS = 1500
MOST_CAUSES = 10
_ONLY_PASSED = ("pass",)
CHANGES = ("regressed", "undecided", "fixed", "new", "edited")


class CaseRow(NamedTuple):
    id: str
    cases: list[CaseResult]  # one for each target, the weightiest first
    marks: tuple[str, ...]  # the filters under which it shows


class Rows(NamedTuple):
    troubled: list[CaseRow]  # failed or could not run, on any target
    others: list[CaseRow]
    unlisted: int
    counts: Counter[str]  # of the rows that bear each mark, listed or not


def causes_of(report: Report) -> list[Cause]:
    return [*report.blocking, *report.outages, *report.tolerated]


def rows_of(report: Report, named: Container[str]) -> Rows:
    """The `named` cases have links to them, so they are always listed."""
    cases_by_id: dict[str, list[CaseResult]] = {}
    cause_numbers = {}
    for number, cause in enumerate(causes_of(report), 1):
        for case in cause.cases:
            cases_by_id.setdefault(case.id, []).append(case)
            if number <= MOST_CAUSES:
                cause_numbers[case.key] = number
    troubled_count = len(cases_by_id)
    for case in report.decision.cases:
        if case.disposition in ("passed", "skipped"):
            cases_by_id.setdefault(case.id, []).append(case)

    rows = []
    for case_id, cases in cases_by_id.items():
        marks = _row_marks(report, cases, cause_numbers)
        if case_id in named:
            marks.append("named")
        rows.append(CaseRow(case_id, cases, tuple(marks)))

    others = sorted(rows[troubled_count:], key=lambda row: ("named" not in row.marks, row.marks == _ONLY_PASSED))
    sampled_ids = {row.id for row in islice(interleaved(others), MOST_OTHER_ROWS)}
    return Rows(
        troubled=rows[:troubled_count],
        others=[row for row in others if row.id in sampled_ids],
        unlisted=len(others) - len(sampled_ids),
        counts=count_marks(rows),
    )


def count_marks(rows: Iterable[CaseRow]) -> Counter[str]:
    return Counter(chain.from_iterable(row.marks for row in rows))


def interleaved(rows: Sequence[CaseRow]) -> Iterator[CaseRow]:
    """One of each eval and kind of result in turn, so that a large eval does not crowd out the others."""
    groups: dict[object, list[CaseRow]] = {}
    for row in rows:
        groups.setdefault((row.cases[0].eval.id, row.marks), []).append(row)
    for one_of_each in zip_longest(*groups.values()):
        for row in one_of_each:
            if row is not None:
                yield row


def _row_marks(report: Report, cases: Sequence[CaseResult], cause_numbers: Mapping[CaseKey, int]) -> list[str]:
    """A row has passed only if it did on every target, and blocks if it does on any."""
    marks: list[str] = []
    for case in cases:
        marks += _case_marks(report, case)
    for case in cases:
        if case.key in cause_numbers:
            marks.append(f"cause-{cause_numbers[case.key]}")
    if len(cases) == 1:
        return marks

    marks = list(dict.fromkeys(marks))
    if "pass" in marks and "fail" in marks:
        marks.append("disagree")
    if "pass" in marks and any(case.disposition != "passed" for case in cases):
        marks.remove("pass")
    if "blocks" in marks and "tolerated" in marks:
        marks.remove("tolerated")
    return marks


def _case_marks(report: Report, case: CaseResult) -> Iterator[str]:
    yield TONES[case.disposition]
    if case.blocks:
        yield "blocks"
    if case.excused:
        yield "tolerated"
    kind = kind_of(report, case)
    if kind in CHANGES:
        yield kind
    if case.flaky:
        yield "flaky"
    if missed_a_soft_check(case):
        yield "soft"
