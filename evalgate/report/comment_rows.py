"""The rows of the comment's tables of failures and outages. Users' own templates see every field."""

from collections import Counter
from collections.abc import Sequence

from evalgate.base.frozen import frozen
from evalgate.base.manifest import Presentation
from evalgate.gate.decision import CaseResult
from evalgate.report.causes import Cause
from evalgate.report.changes import standing
from evalgate.report.links import case_anchor
from evalgate.report.misses import Miss, also_failed, in_short
from evalgate.report.report import Report, cause_of

MOST_MISSES_A_CASE = 3
_MOST_EXAMPLES = 3


@frozen
class MissRow:
    """What a template sees of a `Miss`."""

    check: str
    expected: str
    got: str
    before: str | None
    reason: str | None
    sent: str | None
    turn: int | None
    soft: bool
    line: int | None
    passed_before: bool | None
    arguments: Sequence[str]  # the names of those that are not as expected


@frozen
class Failure:
    id: str
    critical: bool
    flaky: bool
    passes: int
    trials: int
    misses: Sequence[MissRow]
    misses_left_out: int
    also_failed: str  # names those
    standing: str | None  # such as "regressed: passed 5 of 5 times on main, 0 of 12 times now"
    description: str | None  # of its row in the dataset
    failed_at: str | None  # the file and line, for an external suite's test
    url: str | None  # of its row in the report


@frozen
class CauseRow:
    count: int
    example: Failure
    others: Sequence[Failure]  # as many as there is room for
    identical: bool  # false: they failed the same checks, each in its own way
    where: str  # on which targets, if they are several


@frozen
class Outage:
    cause: str
    failed_at: str | None  # of its first example
    detail: str | None
    count: int
    examples: Sequence[str]
    urls: Sequence[str | None]  # of the examples


def case_url(presentation: Presentation, case_id: str) -> str | None:
    if not presentation.report_url:
        return None
    return f"{presentation.report_url}#{case_anchor(case_id)}"


def failure_rows(report: Report, cases: Sequence[CaseResult]) -> list[Failure]:
    return [_failure_row(report, case, report.misses(case, compared=True)) for case in cases]


def _failure_row(report: Report, case: CaseResult, misses: Sequence[Miss]) -> Failure:
    shown = misses[:MOST_MISSES_A_CASE]
    case_standing = standing(report, case) if case.failed else None
    return Failure(
        id=report.label(case),
        critical=case.eval.critical,
        flaky=case.flaky,
        passes=case.passes,
        trials=case.trials,
        misses=[_miss_row(miss) for miss in shown],
        misses_left_out=len(misses) - len(shown),
        also_failed=also_failed(misses[len(shown) :]),
        standing=case_standing,
        description=case.description,
        failed_at=report.failed_at(case),
        url=case_url(report.manifest.presentation, case.id),
    )


def _miss_row(miss: Miss) -> MissRow:
    return MissRow(
        check=miss.check,
        expected=miss.expected,
        got=miss.got,
        before=miss.before,
        reason=miss.reason,
        sent=miss.variables or miss.sent,
        turn=miss.turn,
        soft=miss.soft,
        line=miss.line,
        passed_before=miss.passed_before,
        arguments=list(dict.fromkeys(difference.argument for difference in miss.arguments)),
    )


def cause_rows(report: Report, causes: Sequence[Cause], most_others: int) -> list[CauseRow]:
    """The causes that have several cases share `most_others` among them."""
    sharing = sum(len(cause.cases) > 1 for cause in causes)
    others_a_cause = most_others // max(1, sharing)
    times_shown: Counter[str] = Counter()  # of each expectation, in the rows above

    def rank(miss: Miss) -> tuple[bool, int, bool]:
        """Neither a ban nor what sets a cause apart from those above it should be the check that is cut off."""
        return miss.soft, times_shown[miss.expected], not miss.is_ban

    rows = []
    for cause in causes:
        failures = []
        for case in cause.cases[: 1 + others_a_cause]:
            misses = sorted(report.misses(case, compared=True), key=rank)
            failures.append(_failure_row(report, case, [in_short(miss) for miss in misses]))
        example, *others = failures
        times_shown.update(miss.expected for miss in example.misses)
        rows.append(CauseRow(len(cause.cases), example, others, cause.identical, report.spread(cause)))
    return rows


def outage_row(report: Report, cause: Cause) -> Outage:
    examples = cause.cases[:_MOST_EXAMPLES]
    return Outage(
        cause=cause_of(examples[0]),
        detail=report.detail(examples[0]),
        failed_at=report.failed_at(examples[0]),
        count=len(cause.cases),
        examples=[report.label(case) for case in examples],
        urls=[case_url(report.manifest.presentation, case.id) for case in examples],
    )
