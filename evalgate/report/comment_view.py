"""What the comment's template sees. docs/comment.md lists these names for users' own templates."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from evalgate.base.records import Link, TargetInfo, Verdict
from evalgate.gate.agreement import in_words
from evalgate.gate.decision import Counts, EvalResult, ThresholdResult
from evalgate.report import figures
from evalgate.report.changes import DeltaRow, about_baseline, delta_rows, other_changes, repeats, summary
from evalgate.report.comment_rows import CauseRow, Failure, Outage, case_url, cause_rows, failure_row, outage_row
from evalgate.report.edits import edits_in_full
from evalgate.report.report import Report
from evalgate.report.totals import TargetRow, target_rows, totals
from evalgate.report.worsenings import worsenings

_UNFOLDED_CHECKS = 6  # each takes a row of the table, and more would not fit a screen


@dataclass(frozen=True)
class EvalRow:
    id: str
    target: str | None  # null if there is only one
    critical: bool
    counts: Counts
    excused: int  # of its failures
    scores: dict[str, str]
    latency: str
    blocking: int  # of its failures
    agreement: str | None = None  # of its checks with its labels, such as "91% of 200 labels, kappa 0.71"


@dataclass(frozen=True)
class ChangeGroup:
    kind: str  # undecided, fixed, flaky, already failing, new, edited, removed, known to fail
    cases: Sequence[tuple[str, str]]  # each one's id, and its counts on both sides
    left_out: int


@dataclass(frozen=True)
class CommentView:
    headline: str
    verdict: Verdict
    reasons: Sequence[str]
    notes: Sequence[str]
    counts: Counts
    pass_rate: str
    evals: Sequence[EvalRow]
    evals_left_out: int
    thresholds: Sequence[ThresholdResult]
    blocking: Sequence[CauseRow]  # as many as fit a screen
    more_blocking: Sequence[CauseRow]
    blocking_cases: int
    tolerated: Sequence[CauseRow]  # the failures that do not block
    tolerated_cases: int
    failures: Sequence[Failure]  # those that nothing excuses
    failures_left_out: int
    excused: Sequence[Failure]  # by a baseline, or as known failures
    excused_left_out: int
    comparison: str | None  # what changed against the baseline, in a sentence or two
    drifts: Sequence[str]  # sentences on scores, tokens, cost and latency that got worse
    suite_changes: Sequence[str]  # sentences on how the suite itself changed
    changes: Sequence[ChangeGroup]  # the changed cases that are not in `failures`
    shifts: Sequence[DeltaRow]  # pass rate, scores, latency and cost on both sides
    baseline: Sequence[str]  # sentences that name the baseline and say how far to trust it
    baseline_name: str | None  # its branch, if known
    baseline_url: str | None  # of the run that stored it
    repeats: str | None  # how steady the cases were, in a sentence
    soft_misses: Sequence[Failure]
    soft_misses_left_out: int
    outages: Sequence[Outage]
    targets: Sequence[TargetInfo]
    target_results: Sequence[TargetRow]  # empty if there is only one
    commit: str | None
    totals: Sequence[str]
    report_url: str | None
    case_urls: Mapping[str, str]  # of the cases that `reasons`, `drifts` and `changes` name
    run_url: str | None
    links: Sequence[Link]
    rerun: str | None


def comment_view(report: Report, rows: int) -> CommentView:
    """The view with at most `rows` entries in each list."""
    manifest, decision = report.manifest, report.decision
    failures = report.failures
    failed, excused = [case for case in failures if not case.excused], [case for case in failures if case.excused]
    blocking = cause_rows(report, report.blocking[:rows], rows)
    heights = accumulate(len(cause.example.misses) for cause in blocking)
    unfolded = sum(height <= _UNFOLDED_CHECKS for height in heights)
    worse = worsenings(report)[: max(1, rows // 5)]
    ran = any(case.planned for case in decision.cases)
    changes = [_group(kind, cases, rows) for kind, cases in other_changes(report).items()] if ran else []
    passed = (case for case in decision.cases if case.disposition == "passed")
    soft = [case for case in passed if any(entry.soft_misses for entry in case.planned)]
    evals = report.evals()
    blocking_by_eval = Counter((case.eval.id, case.target) for case in failures if report.blocks(case))
    shown_evals = evals[: rows // 2] if ran else []
    shown_soft = soft[: rows // 5]
    worth_rerunning = [*failed, *(each.cases[0] for each in report.outages if each.cases[0].representative_try)]
    return CommentView(
        headline=report.headline,
        verdict=decision.verdict,
        reasons=decision.reasons[: max(1, rows // 2)],
        notes=report.notes[: max(rows // 5, len(report.provenance) + len(decision.notes))],
        counts=decision.counts,
        pass_rate=figures.percent(decision.counts.pass_rate),
        evals=[_eval_row(report, planned, blocking_by_eval) for planned in shown_evals],
        evals_left_out=len(evals) - len(shown_evals) if ran else 0,
        thresholds=decision.thresholds[:rows] if ran else (),
        blocking=blocking[:unfolded],
        more_blocking=blocking[unfolded:],
        blocking_cases=len(decision.blocking),
        tolerated=cause_rows(report, report.tolerated[: rows // 5], rows // 5),
        tolerated_cases=len(failures) - len(decision.blocking),
        failures=[failure_row(report, case) for case in failed[:rows]],
        failures_left_out=len(failed[rows:]),
        excused=[failure_row(report, case) for case in excused[: rows // 5]],
        excused_left_out=len(excused[rows // 5 :]),
        comparison=summary(report),
        drifts=worse,
        suite_changes=list(edits_in_full(decision.edits))[: max(4, rows // 4)],
        changes=changes,
        shifts=delta_rows(decision.comparison)[: rows // 4],
        baseline=list(about_baseline(report)),
        baseline_name=decision.comparison.name if decision.comparison else None,
        baseline_url=manifest.baseline.origin.run_url if manifest.baseline else None,
        repeats=repeats(report),
        soft_misses=[failure_row(report, case) for case in shown_soft],
        soft_misses_left_out=len(soft) - len(shown_soft),
        outages=[outage_row(report, cause) for cause in report.outages[: rows // 5 if ran else 0]],
        targets=manifest.targets[:10],
        target_results=target_rows(report)[:10] if ran else (),
        commit=manifest.origin.commit,
        totals=totals(report) if ran else (),
        report_url=manifest.report_url,
        case_urls=_case_urls(report, [*decision.reasons, *worse], changes),
        run_url=manifest.origin.run_url,
        links=manifest.links[:10],
        rerun=report.rerun_command(worth_rerunning[0]) if worth_rerunning else None,
    )


def _case_urls(report: Report, sentences: Sequence[str], changes: Sequence[ChangeGroup]) -> dict[str, str]:
    listed = {label for group in changes for label, _ in group.cases}
    ids = {case_id: case_id for case_id in report.cases_named_in(sentences)}
    ids |= {label: case.id for case in report.decision.cases if (label := report.label(case)) in listed}
    return {name: url for name, case_id in ids.items() if (url := case_url(report, case_id))}


def _eval_row(report: Report, result: EvalResult, blocking: Counter[tuple[str, str]]) -> EvalRow:
    return EvalRow(
        id=result.eval.id,
        target=result.target if len(report.manifest.targets) > 1 else None,
        critical=result.eval.critical,
        counts=result.counts,
        excused=result.excused,
        scores={name: figures.number(mean) for name, mean in list(result.metrics.scores.items())[:12]},
        latency=figures.seconds(result.metrics.latency_p50_s),
        blocking=blocking[result.eval.id, result.target],
        agreement=in_words(table) if (table := report.manifest.agreement.get(result.eval.id)) else None,
    )


def _group(kind: str, cases: Sequence[tuple[str, str]], rows: int) -> ChangeGroup:
    # Deleting a case is one way to a green gate, so more of those are listed.
    shown = cases[: rows // 2 if kind == "removed" else rows // 20]
    return ChangeGroup(kind, shown, len(cases) - len(shown))
