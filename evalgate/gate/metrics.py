"""Folds trials into cases, and cases into counts and metrics."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from evalgate.base.records import Disposition, Manifest, PlannedEval, Side, TrendPoint, total
from evalgate.gate.decision import CaseResult, Counts, Metrics, Reliability
from evalgate.gate.evidence import Evidence

RUN_METRICS = ("latency_p50_s", "latency_p95_s", "avg_latency_seconds", "total_tokens", "total_cost_usd")


def case_results(evals: Iterable[PlannedEval], evidence: Evidence, side: Side = "head") -> Iterator[CaseResult]:
    """One result for each planned case, whether or not it ran."""
    for planned in evals:
        for case_id in planned.cases:
            own = planned.for_case(case_id)
            for target in planned.targets:
                trials = evidence.trials((case_id, target), side).values()
                counted = tuple(entry for entry in trials if entry.trial <= planned.repeats)
                yield CaseResult(
                    id=case_id,
                    target=target,
                    eval=own,
                    disposition=_folded([entry.disposition for entry in counted], planned),
                    trials=sum(entry.graded for entry in trials),
                    passes=sum(entry.disposition == "passed" for entry in trials),
                    planned=counted,
                )


def _folded(dispositions: Sequence[Disposition], planned: PlannedEval) -> Disposition:
    """A trial with no grade could have gone either way, so a case is decided only if it could not have mattered."""
    needed = planned.min_passes or planned.repeats
    if dispositions.count("passed") >= needed:
        return "passed"
    if dispositions.count("behavior_failure") > planned.repeats - needed:
        return "behavior_failure"
    if "infrastructure_failure" in dispositions or len(dispositions) < planned.repeats:
        return "infrastructure_failure"
    return "behavior_failure" if "behavior_failure" in dispositions else "skipped"


def count(cases: Iterable[CaseResult]) -> Counts:
    return Counts(**Counter[str](case.disposition for case in cases))


def held_apart(manifest: Manifest, cases: Sequence[CaseResult]) -> dict[str, Sequence[CaseResult]]:
    """The groups of cases that must each meet the rates, by the words that name them: " on `staging`"."""
    if manifest.rules_version < 2 or len(manifest.targets) < 2:
        return {"": cases}
    return {f" on `{each.name}`": [case for case in cases if case.target == each.name] for each in manifest.targets}


def on_targets(manifest: Manifest, cases: Iterable[CaseResult]) -> str:
    """Where these cases ran, if the run has several targets: " on `a`", or " (2 on `a`, 1 on `b`)"."""
    if len(manifest.targets) < 2:
        return ""
    numbers = Counter(case.target for case in cases)
    if len(numbers) == 1:
        return f" on `{next(iter(numbers))}`"
    return " (" + ", ".join(f"{number:,} on `{target}`" for target, number in numbers.most_common()) + ")"


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def pass_share(case: CaseResult) -> float | None:
    """The share of a case's planned trials that passed, of those that were graded."""
    graded = [entry.disposition == "passed" for entry in case.planned if entry.graded]
    return mean(graded) if graded else None


def reliability(cases: Iterable[CaseResult]) -> Reliability | None:
    graded = [case for case in cases if case.disposition in ("passed", "behavior_failure")]
    repeats = {case.eval.repeats for case in graded}
    if repeats <= {1}:
        return None
    shares = [pass_share(case) or 0 for case in graded]
    return Reliability(
        repeats=repeats.pop() if len(repeats) == 1 else None,
        pass_all=shares.count(1) / len(shares),
        pass_one=mean(shares),
        flaky=sum(0 < share < 1 for share in shares),
    )


def percentile(ordered: Sequence[float], share: float) -> float:
    """Nearest rank: always a value that was observed, so a small sample is not flattered."""
    return ordered[max(0, math.ceil(share * len(ordered) - 1e-9) - 1)]


def measure(cases: Iterable[CaseResult]) -> Metrics:
    graded = [entry for case in cases for entry in case.planned if entry.graded]
    scores = defaultdict(list)
    for entry in graded:
        for name, score in entry.scores:
            scores[name].append(score)
    latencies = sorted(entry.latency_s for entry in graded if entry.latency_s is not None)
    return Metrics(
        scores={name: mean(values) for name, values in scores.items()},
        latency_p50_s=percentile(latencies, 0.5) if latencies else None,
        latency_p95_s=percentile(latencies, 0.95) if latencies else None,
        avg_latency_seconds=mean(latencies) if latencies else None,
        total_tokens=total(entry.tokens for entry in graded),
        total_cost_usd=total(entry.cost_usd for entry in graded),
    )


def cost_per_trial(cases: Iterable[CaseResult]) -> float | None:
    costs = [entry.cost_usd for case in cases for entry in case.planned if entry.graded]
    return (spent := total(costs)) and spent / len(costs)


def trend_point(manifest: Manifest, cases: Sequence[CaseResult]) -> TrendPoint:
    """Rate and cost are those of one trial a case, so that runs with different repeats can share a line."""
    shares = [share for case in cases if (share := pass_share(case)) is not None]
    graded = [[entry for entry in case.planned if entry.graded] for case in cases]
    return TrendPoint(
        commit=manifest.origin.commit,
        started_at=manifest.started_at,
        pass_rate=mean(shares) if shares else None,
        latency_p50_s=measure(cases).latency_p50_s,
        cost_usd=total(
            None if entry.cost_usd is None else entry.cost_usd / len(trials) for trials in graded for entry in trials
        ),
    )
