"""What the comment's template sees. docs/comment.md lists these names for users' own templates."""

from collections.abc import Sequence
from dataclasses import dataclass

from evalgate.base.records import Link, TargetInfo, Verdict
from evalgate.base.text import counted, joined
from evalgate.gate.agreement import in_words
from evalgate.gate.decision import CaseResult, Counts, EvalResult, ThresholdResult
from evalgate.report import figures
from evalgate.report.changes import (
    DeltaRow,
    about_baseline,
    delta_rows,
    drifts,
    other_changes,
    repeats,
    standing,
    summary,
)
from evalgate.report.edits import edits_in_full
from evalgate.report.report import Miss, Report

MOST_MISSES_A_CASE = 3


@dataclass(frozen=True)
class EvalRow:
    id: str
    target: str | None  # null if there is only one
    critical: bool
    counts: Counts
    excused: int  # of its failures
    scores: dict[str, str]
    latency: str
    agreement: str | None = None  # of its checks with its labels, such as "91% of 200 labels, kappa 0.71"


@dataclass(frozen=True)
class Failure:
    id: str
    critical: bool
    flaky: bool
    passes: int
    trials: int
    misses: Sequence[Miss]
    standing: str | None  # such as "regressed: 5 of 5 on main, 0 of 12 here"
    description: str | None = None  # its row's


@dataclass(frozen=True)
class ChangeGroup:
    kind: str  # undecided, fixed, flaky, already failing, new, edited, removed, known to fail
    cases: Sequence[tuple[str, str]]  # each one's id, and its counts on both sides
    left_out: int


@dataclass(frozen=True)
class Outage:
    cause: str
    detail: str | None
    count: int
    examples: Sequence[str]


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
    failures: Sequence[Failure]  # those that count against the run
    failures_left_out: int
    excused: Sequence[Failure]  # those that are not held against it
    excused_left_out: int
    comparison: str | None  # what changed against the baseline, in a sentence or two
    drifts: Sequence[str]  # sentences on scores, tokens, cost and latency that got worse
    suite_changes: Sequence[str]  # sentences on how the suite itself changed
    changes: Sequence[ChangeGroup]  # the changed cases that are not in `failures`
    shifts: Sequence[DeltaRow]  # pass rate, scores, latency and cost on both sides
    baseline: Sequence[str]  # sentences that name the baseline and say how far to trust it
    baseline_url: str | None  # of the run that stored it
    repeats: str | None  # pass^k and flaky cases, in a sentence
    soft_misses: Sequence[Failure]
    soft_misses_left_out: int
    outages: Sequence[Outage]
    targets: Sequence[TargetInfo]
    commit: str | None
    totals: Sequence[str]
    report_url: str | None
    run_url: str | None
    links: Sequence[Link]
    rerun: str | None


def comment_view(report: Report, rows: int) -> CommentView:
    """The view with at most `rows` entries in each list."""
    manifest, decision = report.manifest, report.decision
    failed, excused = report.blocking(), report.excused()
    passed = (case for case in decision.cases if case.disposition == "passed")
    soft = [case for case in passed if any(entry.soft_misses for entry in case.planned)]
    outages = report.outages()
    evals = report.evals()
    ran = any(case.planned for case in decision.cases)
    shown_evals = evals[: rows // 2] if ran else []
    shown_soft = soft[: rows // 5]
    worth_rerunning = [*failed, *(cases[0] for cases in outages.values() if cases[0].representative_try)]
    return CommentView(
        headline=report.headline,
        verdict=decision.verdict,
        reasons=decision.reasons[: max(1, rows // 2)],
        notes=report.notes[: max(rows // 5, len(report.provenance) + len(decision.notes))],
        counts=decision.counts,
        pass_rate=figures.percent(decision.counts.pass_rate),
        evals=[_eval_row(report, planned) for planned in shown_evals],
        evals_left_out=len(evals) - len(shown_evals) if ran else 0,
        thresholds=decision.thresholds[:rows] if ran else (),
        failures=[_failure(report, case) for case in failed[:rows]],
        failures_left_out=len(failed[rows:]),
        excused=[_failure(report, case) for case in excused[: rows // 5]],
        excused_left_out=len(excused[rows // 5 :]),
        comparison=summary(report),
        drifts=list(drifts(report))[: max(1, rows // 5)],
        suite_changes=list(edits_in_full(decision.edits))[: max(4, rows // 4)],
        changes=[_group(kind, cases, rows) for kind, cases in other_changes(report).items()] if ran else (),
        shifts=delta_rows(decision.comparison)[: rows // 4],
        baseline=list(about_baseline(report)),
        baseline_url=manifest.baseline.origin.run_url if manifest.baseline else None,
        repeats=repeats(report),
        soft_misses=[_failure(report, case) for case in shown_soft],
        soft_misses_left_out=len(soft) - len(shown_soft),
        outages=[
            Outage(cause, report.detail(cases[0]), len(cases), [report.label(case) for case in cases[:3]])
            for cause, cases in list(outages.items())[: rows // 5 if ran else 0]
        ],
        targets=manifest.targets[:10],
        commit=manifest.origin.commit,
        totals=totals(report) if ran else (),
        report_url=manifest.report_url,
        run_url=manifest.origin.run_url,
        links=manifest.links[:10],
        rerun=report.rerun_command(worth_rerunning[0]) if worth_rerunning else None,
    )


def _eval_row(report: Report, result: EvalResult) -> EvalRow:
    return EvalRow(
        id=result.eval.id,
        target=result.target if len(report.manifest.targets) > 1 else None,
        critical=result.eval.critical,
        counts=result.counts,
        excused=result.excused,
        scores={name: figures.number(mean) for name, mean in list(result.metrics.scores.items())[:12]},
        latency=figures.seconds(result.metrics.latency_p50_s),
        agreement=in_words(table) if (table := report.manifest.agreement.get(result.eval.id)) else None,
    )


def _failure(report: Report, case: CaseResult) -> Failure:
    misses = report.misses(case)[:MOST_MISSES_A_CASE]
    said = standing(report, case) if case.disposition == "behavior_failure" else None
    return Failure(
        report.label(case), case.eval.critical, case.flaky, case.passes, case.trials, misses, said, case.description
    )


def _group(kind: str, cases: Sequence[tuple[str, str]], rows: int) -> ChangeGroup:
    # Deleting a case is one way to a green gate, so more of those are listed.
    shown = cases[: rows // 2 if kind == "removed" else rows // 20]
    return ChangeGroup(kind, shown, len(cases) - len(shown))


def totals(report: Report) -> list[str]:
    """What the run took, in a few phrases."""
    spent, before, baseline = report.evidence.spent["head"], report.evidence.spent["baseline"], report.manifest.baseline
    shares = {
        "agent": _spending(spent.agent_tokens, "token", spent.agent_cost_usd),
        "judge": _spending(spent.judge_tokens, "token", spent.judge_cost_usd),
        "simulated user": _spending(spent.simulated_user_tokens, "token", spent.simulated_user_cost_usd),
    }
    if baseline and baseline.kind == "live" and before.agent_calls:
        shares["baseline"] = _spending(
            before.agent_calls, "call", before.agent_cost_usd, before.judge_cost_usd, before.simulated_user_cost_usd
        )
    took = f"{counted(spent.agent_calls, 'call')} in {figures.seconds(report.manifest.duration_s)}"
    if report.evidence.retries:
        took += f", with {figures.retries(report.evidence.retries)}"
    return [took, *(f"{who}: {share}" for who, share in shares.items() if share)]


def _spending(number: int, noun: str, *costs: float | None) -> str:
    known = [cost for cost in costs if cost is not None]
    return joined(", ", counted(number, noun) if number else None, figures.dollars(sum(known)) if known else None)
