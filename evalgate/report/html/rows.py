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
    listed: list[CaseRow]  # in the page's order
    troubled: list[CaseRow]  # those that failed or could not run on any target, as they get conversations
    others: list[CaseRow]  # likewise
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
    failed_ids = set(cases_by_id)
    fine = {case.key: case for case in report.decision.cases if case.disposition in ("passed", "skipped")}
    moved = [fine.pop(key) for key in report.moves if key in fine]
    for case in (*moved, *fine.values()):
        cases_by_id.setdefault(case.id, []).append(case)

    rows = []
    for case_id, cases in cases_by_id.items():
        rows.append(CaseRow(case_id, cases, tuple(_row_marks(report, cases, cause_numbers))))
    rows = _in_order(report, rows, failed_ids)

    # A link must lead to a conversation, and the cases that moved furthest say most.
    others = [row for row in rows if row.id not in failed_ids]
    linked = [row for row in others if row.id in named]
    moved_rows = [row for row in others if "moved" in row.marks and row.id not in named]
    rest = [row for row in others if "moved" not in row.marks and row.id not in named]
    sampled = list(islice(chain(linked, moved_rows, interleaved(rest)), MOST_OTHER_ROWS))
    listed_ids = failed_ids | {row.id for row in sampled}
    return Rows(
        listed=[row for row in rows if row.id in listed_ids],
        troubled=list(interleaved([row for row in rows if row.id in failed_ids])),
        others=sampled,
        unlisted=len(others) - len(sampled),
        counts=count_marks(rows),
    )


def _in_order(report: Report, rows: Sequence[CaseRow], failed_ids: Container[str]) -> list[CaseRow]:
    """What holds the run back comes first. Rows that moved are sorted by how far."""
    ranks = {key: rank for rank, key in enumerate(report.moves)}

    def place(row: CaseRow) -> tuple[int, int]:
        if "blocks" in row.marks or "infra" in row.marks:
            return 0, 0
        furthest = min((case.key for case in row.cases if case.key in ranks), key=ranks.__getitem__, default=None)
        if furthest and report.moves[furthest][0].is_gated:
            return 1, ranks[furthest]
        if row.id in failed_ids:
            return 2, 0
        if furthest:
            return 3, ranks[furthest]
        return 4, row.marks == _ONLY_PASSED

    return sorted(rows, key=place)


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
    if case.key in report.moves:
        yield "moved"
    if case.flaky:
        yield "flaky"
    if missed_a_soft_check(case):
        yield "soft"
