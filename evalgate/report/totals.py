"""The figures of the whole run and of each target, as every output shows them."""

from dataclasses import dataclass

from evalgate.base.text import counted, joined
from evalgate.gate.decision import Counts
from evalgate.gate.metrics import cost_per_trial, count, measure
from evalgate.report import figures
from evalgate.report.report import Report


@dataclass(frozen=True)
class TargetRow:
    name: str
    location: str
    counts: Counts
    pass_rate: str  # such as "75% (6 of 8)"
    latency: str
    cost: str


def target_rows(report: Report) -> list[TargetRow]:
    """None for a run of one target, whose figures are the run's."""
    targets, rows = report.manifest.targets, []
    for target in targets if len(targets) > 1 and report.decision.cases else ():
        cases = [case for case in report.decision.cases if case.target == target.name]
        counts = count(cases)
        rate = f"{figures.percent(counts.pass_rate)} ({counts.passed:,} of {counts.graded:,})"
        latency, cost = figures.seconds(measure(cases).latency_p50_s), figures.dollars(cost_per_trial(cases))
        rows.append(TargetRow(target.name, target.location, counts, rate, latency, cost))
    return rows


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
