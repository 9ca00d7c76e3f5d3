"""The rows of the comment's tables of failures and outages."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from evalgate.gate.decision import CaseResult
from evalgate.report.causes import Cause
from evalgate.report.changes import standing
from evalgate.report.links import case_anchor
from evalgate.report.misses import Miss, in_short
from evalgate.report.report import Report, cause_of

MOST_MISSES_A_CASE = 3
_MOST_EXAMPLES = 3


@dataclass(frozen=True)
class Failure:
    id: str
    critical: bool
    flaky: bool
    passes: int
    trials: int
    misses: Sequence[Miss]
    misses_left_out: int
    standing: str | None  # such as "regressed: passed 5 of 5 times on main, 0 of 12 times now"
    description: str | None  # its row's
    url: str | None  # of its row in the report


@dataclass(frozen=True)
class CauseRow:
    count: int
    example: Failure
    others: Sequence[Failure]  # as many as there is room for
    identical: bool  # false: they failed the same checks, each in its own way
    where: str  # on which targets, if they are several


@dataclass(frozen=True)
class Outage:
    cause: str
    detail: str | None
    count: int
    examples: Sequence[str]
    urls: Sequence[str | None]  # of the examples


def case_url(report: Report, case_id: str) -> str | None:
    return report.manifest.report_url and f"{report.manifest.report_url}#{case_anchor(case_id)}"


def failure_row(report: Report, case: CaseResult, misses: Sequence[Miss] | None = None) -> Failure:
    misses = misses or report.misses(case, compared=True)
    return Failure(
        id=report.label(case),
        critical=case.eval.critical,
        flaky=case.flaky,
        passes=case.passes,
        trials=case.trials,
        misses=misses[:MOST_MISSES_A_CASE],
        misses_left_out=len(misses[MOST_MISSES_A_CASE:]),
        standing=standing(report, case) if case.disposition == "behavior_failure" else None,
        description=case.description,
        url=case_url(report, case.id),
    )


def cause_rows(report: Report, causes: Sequence[Cause], most_others: int) -> list[CauseRow]:
    share = most_others // max(1, sum(len(cause.cases) > 1 for cause in causes))
    shown: Counter[str] = Counter()

    def rank(miss: Miss) -> tuple[bool, int, bool]:
        """Neither a ban nor what sets a cause apart from those above it should be the check that is cut off."""
        return miss.soft, shown[miss.expected], not miss.is_ban

    def row(case: CaseResult) -> Failure:
        misses = sorted(report.misses(case, compared=True), key=rank)
        return failure_row(report, case, list(map(in_short, misses)))

    rows = []
    for cause in causes:
        example, *others = map(row, cause.cases[: 1 + share])
        shown.update(miss.expected for miss in example.misses)
        rows.append(CauseRow(len(cause.cases), example, others, cause.identical, report.spread(cause)))
    return rows


def outage_row(report: Report, cause: Cause) -> Outage:
    examples = cause.cases[:_MOST_EXAMPLES]
    labels, urls = [report.label(case) for case in examples], [case_url(report, case.id) for case in examples]
    return Outage(cause_of(examples[0]), report.detail(examples[0]), len(cause.cases), labels, urls)
