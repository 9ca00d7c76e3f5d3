"""What the comment's template sees. docs/comment.md lists these names for users' own templates."""

from collections.abc import Sequence
from dataclasses import dataclass

from evalgate.gate.decision import CaseResult, Counts, EvalResult, ThresholdResult
from evalgate.model import Link, TargetInfo, Verdict
from evalgate.report import figures
from evalgate.report.report import Miss, Report
from evalgate.values import counted

MOST_MISSES_A_CASE = 3


@dataclass(frozen=True)
class EvalRow:
    id: str
    target: str | None  # null if there is only one
    critical: bool
    counts: Counts
    scores: dict[str, str]
    latency: str


@dataclass(frozen=True)
class Failure:
    id: str
    critical: bool
    flaky: bool
    passes: int
    trials: int
    misses: Sequence[Miss]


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
    failures: Sequence[Failure]
    failures_left_out: int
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
    failed = report.failures()
    soft = [
        case for case in decision.cases if case.disposition == "passed" and case.telling and case.telling.soft_misses
    ]
    outages = report.outages()
    evals = sorted(
        decision.evals,
        key=lambda each: (not each.counts.behavior_failure, not each.counts.infrastructure_failure),
    )
    ran = any(case.planned for case in decision.cases)
    shown_evals = evals[: rows // 2] if ran else []
    shown_soft = soft[: rows // 5]
    worth_rerunning = [*failed, *(cases[0] for cases in outages.values() if cases[0].telling)]
    return CommentView(
        headline=report.headline,
        verdict=decision.verdict,
        reasons=decision.reasons[: max(1, rows // 2)],
        notes=manifest.notes[: rows // 5],
        counts=decision.counts,
        pass_rate=figures.percent(decision.counts.pass_rate),
        evals=[_eval_row(report, each) for each in shown_evals],
        evals_left_out=len(evals) - len(shown_evals) if ran else 0,
        thresholds=decision.thresholds[:rows] if ran else (),
        failures=[_failure(report, case) for case in failed[:rows]],
        failures_left_out=len(failed[rows:]),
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
        scores={name: figures.number(mean) for name, mean in list(result.metrics.scores.items())[:12]},
        latency=figures.seconds(result.metrics.latency_p50_s),
    )


def _failure(report: Report, case: CaseResult) -> Failure:
    misses = report.misses(case)[:MOST_MISSES_A_CASE]
    return Failure(report.label(case), case.eval.critical, case.flaky, case.passes, case.trials, misses)


def totals(report: Report) -> list[str]:
    """What the run took, in a few phrases."""
    spent = report.evidence.spent["head"]
    agent = [f"{spent.agent_tokens:,} tokens"] * bool(spent.agent_tokens)
    agent += [figures.dollars(spent.agent_cost_usd)] * (spent.agent_cost_usd is not None)
    judge = [f"{spent.judge_tokens:,} tokens"] * bool(spent.judge_tokens)
    judge += [figures.dollars(spent.judge_cost_usd)] * (spent.judge_cost_usd is not None)
    phrases = [f"{counted(spent.agent_calls, 'call')} in {figures.seconds(report.manifest.duration_s)}"]
    return phrases + [f"{who}: {', '.join(parts)}" for who, parts in (("agent", agent), ("judge", judge)) if parts]
