"""`results.json`: the verdict and every case, for programs."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from evalgate.gate.agreement import figures_of
from evalgate.gate.decision import CaseResult, Comparison, Drift, EvalResult, SuiteEdits, TagResult, ThresholdResult
from evalgate.gate.evidence import Spending
from evalgate.report.report import Report

FORMAT = "evalgate/results/v1"


def render_results(report: Report) -> Iterator[str]:
    """One case a line, so that the file can be written without being held, and read with grep."""
    left_open = json.dumps(_all_but_cases(report), indent=2).removesuffix("\n}")
    yield left_open + ',\n  "cases": ['
    separator = ""
    for case in report.decision.cases:
        yield f"{separator}\n    {json.dumps(_case(case, report.decision.comparison))}"
        separator = ","
    yield "\n  ]\n}\n"


def _all_but_cases(report: Report) -> dict[str, Any]:
    decision = report.decision
    plan = report.manifest.plan
    execution = report.manifest.execution
    presentation = report.manifest.presentation

    repeats = asdict(decision.reliability) if decision.reliability else None
    regraded = plan.regraded.model_dump() if plan.regraded else None
    not_applicable: Counter[str] = Counter()
    for case in decision.cases:
        for name in case.not_applicable:
            not_applicable[name] += 1
    return {
        "schema": FORMAT,
        "verdict": decision.verdict,
        "reasons": decision.reasons,
        "notes": report.notes,
        "unaffected": plan.unaffected,
        "comparison": _comparison(report),
        "rules_out": decision.comparison.rules_out if decision.comparison else None,
        "suite_changes": _suite_changes(decision.edits),
        "counts": asdict(decision.counts),
        "pass_rate": decision.counts.pass_rate,
        "repeats": repeats,
        "metrics": asdict(decision.metrics),
        "thresholds": [_threshold(result) for result in decision.thresholds],
        "tags": [_tag(result) for result in decision.tags],
        "agreement": {name: figures_of(table) for name, table in execution.agreement.items()},
        "spent": {side: _spent(spent) for side, spent in report.evidence.spent.items()},
        "not_applicable": not_applicable,
        "retries": report.evidence.retries,
        "name": presentation.name,
        "commit": presentation.origin.commit,
        "regraded": regraded,
        "targets": [target.model_dump() for target in plan.targets],
        "judges": {grader: judge.model_dump() for grader, judge in plan.judges.items()},
        "datasets": [lineage.model_dump() for lineage in execution.datasets],
        "links": [link.model_dump() for link in presentation.links],
        "evals": [_eval(result) for result in decision.evals],
    }


def _threshold(result: ThresholdResult) -> dict[str, Any]:
    return result.threshold.model_dump() | {"target": result.target, "value": result.value, "holds": result.holds}


def _tag(result: TagResult) -> dict[str, Any]:
    return asdict(result) | {"pass_rate": result.counts.pass_rate}


def _eval(result: EvalResult) -> dict[str, Any]:
    return {
        "id": result.eval.id,
        "target": result.target,
        "counts": asdict(result.counts),
        "metrics": asdict(result.metrics),
    }


def _spent(spent: Spending) -> dict[str, Any]:
    """Only a run with a simulated user has keys for it."""
    amounts = asdict(spent)
    if not spent.simulated_user_tokens:
        del amounts["simulated_user_tokens"], amounts["simulated_user_cost_usd"]
    return amounts


def _suite_changes(edits: SuiteEdits) -> dict[str, Any]:
    return {
        "removed": edits.removed,
        "edited": edits.edited,
        "skipped": edits.skipped,
        "rules": (*edits.rules, *edits.judges),
        "files": edits.files,
    }


def _drift(drift: Drift) -> dict[str, Any]:
    allowed = drift.watch.allowed if drift.watch else None
    return vars(drift) | {"watch": allowed}


def _comparison(report: Report) -> dict[str, Any] | None:
    baseline = report.manifest.plan.baseline
    comparison = report.decision.comparison
    if baseline is None or comparison is None:
        return None
    return {
        "changes": Counter(case.change for case in report.decision.cases),
        "lost": comparison.lost,
        "gained": comparison.gained,
        "fell_together": [{"id": case, "target": target} for case, target in comparison.fell_together],
        "removed": comparison.removed,
        "suites": [asdict(suite) for suite in comparison.suites],
        "shifts": [asdict(delta) for delta in comparison.deltas],
        "drifts": [_drift(drift) for drift in comparison.drifts],
        "extra_trials": comparison.extra_trials,
        "baseline": {
            "kind": baseline.kind,
            "called": comparison.called,
            "commit": baseline.origin.commit,
            "started_at": baseline.started_at,
            "targets": [target.model_dump() for target in baseline.targets],
        },
    }


def _case(case: CaseResult, comparison: Comparison | None) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "id": case.id,
        "eval": case.eval.id,
        "target": case.target,
        "disposition": case.disposition,
        "trials": case.trials,
        "passes": case.passes,
        "flaky": case.flaky,
        "change": case.change,
        "excused": case.excused,
        "must_pass": case.must_pass,
    }
    if case.description:
        fields["description"] = case.description
    if case.eval.known_failure:
        fields["known_failure"] = case.eval.known_failure
    fields["baseline"] = None
    if comparison and case.key in comparison.baseline_cases:
        before = comparison.baseline_cases[case.key]
        fields["baseline"] = {"trials": before.trials, "passes": before.passes}
    return fields
