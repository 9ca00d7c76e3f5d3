"""Folds trials into cases, and cases into counts and metrics."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from evalgate.base.manifest import Manifest, Plan, PlannedEval, TrendPoint
from evalgate.base.records import Disposition, Side, total
from evalgate.gate.decision import CaseResult, Counts, Metrics, Reliability
from evalgate.gate.evidence import AttemptSummary, Evidence

RUN_METRICS = ("latency_p50_s", "latency_p95_s", "avg_latency_seconds", "total_tokens", "total_cost_usd")


def case_results(evals: Iterable[PlannedEval], evidence: Evidence, side: Side = "head") -> Iterator[CaseResult]:
    """One result for each planned case, whether or not it ran."""
    for planned in evals:
        for case_id in planned.cases:
            with_row_traits = planned.for_case(case_id)
            for target in planned.targets:
                trials = evidence.trials((case_id, target), side).values()
                planned_trials = tuple(attempt for attempt in trials if attempt.trial <= planned.repeats)
                yield CaseResult(
                    id=case_id,
                    target=target,
                    eval=with_row_traits,
                    disposition=_case_disposition(planned_trials, planned),
                    trials=sum(attempt.graded for attempt in trials),
                    passes=sum(attempt.disposition == "passed" for attempt in trials),
                    planned=planned_trials,
                )


def _case_disposition(trials: Sequence[AttemptSummary], planned: PlannedEval) -> Disposition:
    """A trial with no grade could have gone either way, so a case is decided only if it could not have mattered."""
    dispositions = [attempt.disposition for attempt in trials]
    needed = planned.min_passes or planned.repeats
    if dispositions.count("passed") >= needed:
        return "passed"
    if dispositions.count("behavior_failure") > planned.repeats - needed:
        return "behavior_failure"
    if "infrastructure_failure" in dispositions or len(dispositions) < planned.repeats:
        return "infrastructure_failure"
    if "behavior_failure" in dispositions:
        return "behavior_failure"
    return "skipped"


def count(cases: Iterable[CaseResult]) -> Counts:
    by_disposition: Counter[str] = Counter(case.disposition for case in cases)
    return Counts(**by_disposition)


def rate_groups(plan: Plan, cases: Sequence[CaseResult]) -> dict[str, Sequence[CaseResult]]:
    """The groups of cases that must each meet the rates, by the words that name them: " on `staging`"."""
    if len(plan.targets) < 2:
        return {"": cases}
    groups: dict[str, Sequence[CaseResult]] = {}
    for target in plan.targets:
        groups[f" on `{target.name}`"] = [case for case in cases if case.target == target.name]
    return groups


def on_targets(plan: Plan, cases: Iterable[CaseResult]) -> str:
    """Where these cases ran, if the run has several targets: " on `a`", or " (2 on `a`, 1 on `b`)"."""
    if len(plan.targets) < 2:
        return ""
    by_target = Counter(case.target for case in cases)
    if len(by_target) == 1:
        (target,) = by_target
        return f" on `{target}`"
    parts = [f"{number:,} on `{target}`" for target, number in by_target.most_common()]
    return f" ({', '.join(parts)})"


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def percentile(ordered: Sequence[float], share: float) -> float:
    """By the nearest rank, which is always a value that was observed, so a small sample is not flattered."""
    rank = math.ceil(share * len(ordered) - 1e-9)
    return ordered[max(0, rank - 1)]


def _graded_trials(cases: Iterable[CaseResult]) -> list[AttemptSummary]:
    """The deciding attempts of the planned trials that were graded."""
    graded = []
    for case in cases:
        for attempt in case.planned:
            if attempt.graded:
                graded.append(attempt)
    return graded


def pass_share(case: CaseResult) -> float | None:
    """The share of a case's planned trials that passed, of those that were graded."""
    passes = [attempt.disposition == "passed" for attempt in case.planned if attempt.graded]
    if not passes:
        return None
    return mean(passes)


def reliability(cases: Iterable[CaseResult]) -> Reliability | None:
    """None if no graded case has repeats."""
    graded = [case for case in cases if case.graded]
    repeats = {case.eval.repeats for case in graded}
    if not repeats or repeats == {1}:
        return None
    common_repeats = repeats.pop() if len(repeats) == 1 else None
    shares = [pass_share(case) or 0 for case in graded]
    return Reliability(
        repeats=common_repeats,
        pass_all=shares.count(1) / len(shares),
        pass_one=mean(shares),
        flaky=sum(0 < share < 1 for share in shares),
    )


def measure(cases: Iterable[CaseResult]) -> Metrics:
    graded = _graded_trials(cases)
    scores = defaultdict(list)
    for attempt in graded:
        for name, score in attempt.scores:
            scores[name].append(score)

    latencies = sorted(attempt.latency_s for attempt in graded if attempt.latency_s is not None)
    p50 = p95 = average = None
    if latencies:
        p50 = percentile(latencies, 0.5)
        p95 = percentile(latencies, 0.95)
        average = mean(latencies)
    return Metrics(
        scores={name: mean(values) for name, values in scores.items()},
        latency_p50_s=p50,
        latency_p95_s=p95,
        avg_latency_seconds=average,
        total_tokens=total(attempt.tokens for attempt in graded),
        total_cost_usd=total(attempt.cost_usd for attempt in graded),
    )


def cost_per_trial(cases: Iterable[CaseResult]) -> float | None:
    """The mean cost of the planned trials that were graded; None if any is unknown."""
    graded = _graded_trials(cases)
    cost = total(attempt.cost_usd for attempt in graded)
    if cost is None:
        return None
    return cost / len(graded)


def trend_point(manifest: Manifest, cases: Sequence[CaseResult]) -> TrendPoint:
    """Rate and cost are those of one trial a case, so that runs with different repeats can share a line."""
    shares = []
    for case in cases:
        share = pass_share(case)
        if share is not None:
            shares.append(share)
    pass_rate = mean(shares) if shares else None
    return TrendPoint(
        commit=manifest.presentation.origin.commit,
        started_at=manifest.execution.started_at,
        pass_rate=pass_rate,
        latency_p50_s=measure(cases).latency_p50_s,
        cost_usd=_cost_of_one_trial_a_case(cases),
    )


def _cost_of_one_trial_a_case(cases: Iterable[CaseResult]) -> float | None:
    """The sum of the cases' mean costs; None if any is unknown."""
    parts = []
    for case in cases:
        graded = _graded_trials([case])
        if not graded and case.disposition == "infrastructure_failure":  # without it, the sum would seem to fall
            return None
        for attempt in graded:
            if attempt.cost_usd is None:
                return None
            parts.append(attempt.cost_usd / len(graded))
    return total(parts)
