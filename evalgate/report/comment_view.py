"""What the comment's template sees. docs/reference/comment.md lists these names for users' own templates."""

from collections import Counter
from collections.abc import Mapping, Sequence

from evalgate.base.frozen import frozen
from evalgate.base.manifest import Link
from evalgate.base.records import TargetInfo, Verdict
from evalgate.gate.agreement import in_words
from evalgate.gate.decision import Decision, EvalResult, ThresholdResult
from evalgate.report import figures
from evalgate.report.changes import DeltaRow, about_baseline, about_deltas, delta_rows, other_changes, repeats, summary
from evalgate.report.comment_rows import CauseRow, Failure, Outage, case_url, cause_rows, failure_rows, outage_row
from evalgate.report.edits import edits_in_full
from evalgate.report.figures import CountsRow, TargetRow, counts_row, target_rows
from evalgate.report.report import Report, missed_a_soft_check, needs_attention
from evalgate.report.worsenings import Worsening, worsenings_of

_UNFOLDED_CHECKS = 6  # each takes a row of the table, and more would not fit a screen


@frozen
class EvalRow:
    id: str
    target: str | None  # None if there is only one
    critical: bool
    counts: CountsRow
    excused: int  # of its failures, as in `CommentView.excused`
    scores: dict[str, str]
    latency: str
    blocking: int  # of its failures
    agreement: str | None  # of its checks with its labels, such as "91% of 200 labels, kappa 0.71"


@frozen
class ChangeGroup:
    kind: str  # undecided, fixed, flaky, already failing, new, edited, removed, known to fail
    cases: Sequence[tuple[str, str]]  # each one's id, and its counts on both sides
    left_out: int


@frozen
class TestedTarget:
    name: str
    protocol: str
    location: str
    model: str | None
    latency_source: str  # "client" or "foundry"


@frozen
class CommentView:
    headline: str
    verdict: Verdict
    reasons: Sequence[str]
    cause: str  # the first reason, without its detail and advice
    advice: str  # the rest of it
    notes: Sequence[str]
    blind_spots: Sequence[str]  # the notes on what the checks cannot see
    counts: CountsRow
    pass_rate: str
    evals: Sequence[EvalRow]
    evals_left_out: int
    thresholds: Sequence[ThresholdResult]
    blocking: Sequence[CauseRow]  # as many as fit a screen
    more_blocking: Sequence[CauseRow]
    blocking_cases: int
    tolerated: Sequence[CauseRow]  # the failures that do not block
    tolerated_cases: int
    failures: Sequence[Failure]  # those that block, or that only `min_pass_rate` allows
    failures_left_out: int
    excused: Sequence[Failure]  # the other failures: a baseline, a recording or `known_failure` foresaw them
    excused_left_out: int
    comparison: str | None  # what changed against the baseline, in a sentence or two
    drifts: Sequence[str]  # sentences on scores, tokens, cost and latency that got worse
    drifts_in_brief: Sequence[str]  # the same, without their cases
    suite_changes: Sequence[str]  # sentences on how the suite itself changed
    changes: Sequence[ChangeGroup]  # the changed cases that are not in `failures`
    shifts: Sequence[DeltaRow]  # pass rate, scores, latency and cost on both sides
    about_shifts: str  # why they may seem to disagree with the verdict
    baseline: Sequence[str]  # sentences that name the baseline and say how far to trust it
    baseline_name: str | None  # its branch, if known
    baseline_url: str | None  # of the run that stored it
    repeats: str | None  # how steady the cases were, in a sentence
    soft_misses: Sequence[Failure]
    soft_misses_left_out: int
    outages: Sequence[Outage]
    targets: Sequence[TestedTarget]
    target_results: Sequence[TargetRow]  # empty if there is only one
    about_counts: str | None  # how they add up over several targets
    private: bool
    commit: str | None
    totals: Sequence[str]
    report_url: str | None
    case_urls: Mapping[str, str]  # of the cases that `reasons`, `drifts` and `changes` name
    run_url: str | None
    links: Sequence[Link]
    rerun: str | None


def comment_view(report: Report, rows: int) -> CommentView:
    """The view with at most `rows` entries in each list."""
    decision = report.decision
    plan = report.manifest.plan
    presentation = report.manifest.presentation
    few = rows // 5  # for the lists that matter less

    failures = [case for case in report.failures if needs_attention(case)]
    foreseen = [case for case in report.failures if not needs_attention(case)]
    foreseen_by_eval = Counter((case.eval.id, case.target) for case in foreseen)
    soft = [case for case in decision.cases if missed_a_soft_check(case)]
    blocking_causes = cause_rows(report, report.blocking[:rows], rows)
    unfolded = _causes_that_fit_a_screen(blocking_causes)
    worsenings = worsenings_of(report)[: max(1, few)]
    baseline_name = decision.comparison.name if decision.comparison else None
    baseline_url = plan.baseline.origin.run_url if plan.baseline else None

    # A run that ended before its first trial has only its reasons to show.
    evals = []
    thresholds: Sequence[ThresholdResult] = ()
    changes = []
    outages = []
    target_results = []
    totals = []
    if report.has_trials:
        evals = report.evals()
        thresholds = decision.thresholds[:rows]
        changes = [_change_group(kind, cases, rows) for kind, cases in other_changes(report).items()]
        outages = [outage_row(report, cause) for cause in report.outages[:few]]
        target_results = target_rows(report)[:10]
        totals = figures.totals(report)

    cause, advice = _first_reason_in_parts(decision)
    return CommentView(
        headline=report.headline,
        verdict=decision.verdict,
        reasons=decision.reasons[: max(1, rows // 2)],
        cause=cause,
        advice=advice,
        notes=report.notes[: max(few, len(report.provenance) + len(decision.notes))],
        blind_spots=presentation.blind_spots[:10],
        counts=counts_row(decision.counts),
        pass_rate=figures.percent(decision.counts.pass_rate),
        evals=[_eval_row(report, result, foreseen_by_eval) for result in evals[: rows // 2]],
        evals_left_out=len(evals[rows // 2 :]),
        thresholds=thresholds,
        blocking=blocking_causes[:unfolded],
        more_blocking=blocking_causes[unfolded:],
        blocking_cases=sum(case.blocks for case in report.failures),
        tolerated=cause_rows(report, report.tolerated[:few], few),
        tolerated_cases=sum(case.excused for case in report.failures),
        failures=failure_rows(report, failures[:rows]),
        failures_left_out=len(failures[rows:]),
        excused=failure_rows(report, foreseen[:few]),
        excused_left_out=len(foreseen[few:]),
        comparison=summary(report),
        drifts=[worsening.text for worsening in worsenings],
        drifts_in_brief=[worsening.brief for worsening in worsenings],
        suite_changes=list(edits_in_full(decision.edits))[: max(4, rows // 4)],
        changes=changes,
        shifts=delta_rows(decision.comparison)[: rows // 4],
        about_shifts=about_deltas(report),
        baseline=list(about_baseline(report)),
        baseline_name=baseline_name,
        baseline_url=baseline_url,
        repeats=repeats(decision.reliability),
        soft_misses=failure_rows(report, soft[:few]),
        soft_misses_left_out=len(soft[few:]),
        outages=outages,
        targets=[_tested_target(target) for target in plan.targets[:10]],
        target_results=target_results,
        about_counts=figures.about_counts(report),
        private=plan.private,
        commit=presentation.origin.commit,
        totals=totals,
        report_url=presentation.report_url,
        case_urls=_case_urls(report, worsenings, changes),
        run_url=presentation.origin.run_url,
        links=presentation.links[:10],
        rerun=_rerun_command(report),
    )


def _causes_that_fit_a_screen(causes: Sequence[CauseRow]) -> int:
    checks = 0
    for index, cause in enumerate(causes):
        checks += len(cause.example.misses)
        if checks > _UNFOLDED_CHECKS:
            return index
    return len(causes)


def _rerun_command(report: Report) -> str | None:
    """For the weightiest failure, or else for a case that was started and could not run."""
    for case in report.failures:
        if needs_attention(case):
            return report.rerun_command(case)
    for cause in report.outages:
        if cause.cases[0].representative_attempt:
            return report.rerun_command(cause.cases[0])
    return None


def _case_urls(report: Report, worsenings: Sequence[Worsening], changes: Sequence[ChangeGroup]) -> dict[str, str]:
    """Sentences name a case by its id, and `changes` by its label."""
    named_ids = report.cases_named_in_reasons
    for worsening in worsenings:
        named_ids.update(worsening.named)
    listed_labels = set()
    for group in changes:
        for label, _ in group.cases:
            listed_labels.add(label)

    ids_by_name = {}
    for case in report.decision.cases:
        if case.id in named_ids:
            ids_by_name[case.id] = case.id
        if report.label(case) in listed_labels:
            ids_by_name[report.label(case)] = case.id
    urls = {}
    for name, case_id in ids_by_name.items():
        if url := case_url(report.manifest.presentation, case_id):
            urls[name] = url
    return urls


def _eval_row(report: Report, result: EvalResult, foreseen_by_eval: Counter[tuple[str, str]]) -> EvalRow:
    target = result.target if report.has_several_targets else None
    scores = list(result.metrics.scores.items())[:12]
    agreement = None
    if table := report.manifest.execution.agreement.get(result.eval.id):
        agreement = in_words(table)
    return EvalRow(
        id=result.eval.id,
        target=target,
        critical=result.eval.critical,
        counts=counts_row(result.counts),
        excused=foreseen_by_eval[result.eval.id, result.target],
        scores={name: figures.number(mean) for name, mean in scores},
        latency=figures.seconds(result.metrics.latency_p50_s),
        blocking=result.counts.behavior_failure - result.excused,
        agreement=agreement,
    )


def _change_group(kind: str, cases: Sequence[tuple[str, str]], rows: int) -> ChangeGroup:
    most = rows // 20
    if kind == "removed":  # deleting a case is one way to a green gate, so more of those are listed
        most = rows // 2
    return ChangeGroup(kind, cases[:most], left_out=len(cases[most:]))


def _tested_target(target: TargetInfo) -> TestedTarget:
    return TestedTarget(target.name, target.protocol, target.location, target.model, target.latency_source)


def _first_reason_in_parts(decision: Decision) -> tuple[str, str]:
    reason = decision.reasons[0]
    headline = decision.violations[0].headline if decision.violations else None
    if not (headline and reason.startswith(headline)):
        return reason, ""
    return headline, reason[len(headline) :].lstrip(".; \n")
