"""Numbers as every output shows them."""

from evalgate.base import text
from evalgate.base.frozen import frozen
from evalgate.base.text import counted
from evalgate.gate.decision import Counts
from evalgate.gate.metrics import cost_per_trial, count, measure
from evalgate.report.report import Report

UNKNOWN = "–"


def seconds(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    if value < 1:
        return f"{value * 1000:.0f} ms"
    if value < 120:
        return f"{value:.1f} s"
    return f"{value / 60:.0f} min"


def dollars(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return text.dollars(value)


def percent(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return text.percent(value)


def number(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    if abs(value) >= 100:
        return f"{value:,.0f}"
    if abs(value) >= 0.01 or value == 0:
        return f"{value:.2f}"
    return f"{value:.2g}"


def retries(count: int) -> str:
    if count == 1:
        return "1 retry"
    return f"{count:,} retries"


@frozen
class CountsRow:
    """What a comment's template sees of the gate's counts."""

    passed: int
    behavior_failure: int
    infrastructure_failure: int
    skipped: int
    graded: int
    planned: int


def counts_row(counts: Counts) -> CountsRow:
    return CountsRow(
        passed=counts.passed,
        behavior_failure=counts.behavior_failure,
        infrastructure_failure=counts.infrastructure_failure,
        skipped=counts.skipped,
        graded=counts.graded,
        planned=counts.planned,
    )


@frozen
class TargetRow:
    name: str
    location: str
    counts: CountsRow
    pass_rate: str  # such as "75% (6 of 8)"
    latency: str
    cost: str


def target_rows(report: Report) -> list[TargetRow]:
    """Empty for a run of one target, whose figures are the run's."""
    if not (report.has_several_targets and report.decision.cases):
        return []
    rows = []
    for target in report.manifest.plan.targets:
        cases = [case for case in report.decision.cases if case.target == target.name]
        counts = count(cases)
        row = TargetRow(
            name=target.name,
            location=target.location,
            counts=counts_row(counts),
            pass_rate=f"{percent(counts.pass_rate)} ({counts.passed:,} of {counts.graded:,})",
            latency=seconds(measure(cases).latency_p50_s),
            cost=dollars(cost_per_trial(cases)),
        )
        rows.append(row)
    return rows


def about_counts(report: Report) -> str | None:
    """Why a run of several targets counts more than it has cases."""
    if not (report.has_several_targets and report.has_trials):
        return None
    cases = counted(len({case.id for case in report.decision.cases}), "case")
    targets = counted(len(report.manifest.plan.targets), "target")
    return (
        f"A case counts once on each of its targets, so {cases} on {targets} count as {len(report.decision.cases):,}."
    )


def totals(report: Report) -> list[str]:
    """What the run took, in a few phrases."""
    head = report.evidence.spent["head"]
    took = f"{counted(head.agent_calls, 'call')} in {seconds(report.manifest.execution.duration_s)}"
    if report.evidence.retries:
        took += f", with {retries(report.evidence.retries)}"

    shares = {
        "agent": _spending(head.agent_tokens, "token", head.agent_cost_usd),
        "judge": _spending(head.judge_tokens, "token", head.judge_cost_usd),
        "simulated user": _spending(head.simulated_user_tokens, "token", head.simulated_user_cost_usd),
    }
    baseline = report.evidence.spent["baseline"]
    if report.manifest.plan.has_live_baseline and baseline.agent_calls:
        costs = (baseline.agent_cost_usd, baseline.judge_cost_usd, baseline.simulated_user_cost_usd)
        shares["baseline"] = _spending(baseline.agent_calls, "call", *costs)
    return [took] + [f"{spender}: {share}" for spender, share in shares.items() if share]


def _spending(quantity: int, noun: str, *costs: float | None) -> str:
    """Such as "1,200 tokens, $0.01", without the parts that are unknown."""
    parts = []
    if quantity:
        parts.append(counted(quantity, noun))
    known_costs = [cost for cost in costs if cost is not None]
    if known_costs:
        parts.append(dollars(sum(known_costs)))
    return ", ".join(parts)
