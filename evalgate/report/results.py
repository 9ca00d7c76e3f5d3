"""`results.json`: the verdict and every case, for programs."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from evalgate.gate.agreement import figures_of
from evalgate.gate.decision import CaseResult, Comparison, Drift, SuiteEdits
from evalgate.gate.evidence import Spending
from evalgate.report.report import Report

FORMAT = "evalgate/results/v1"


def render_results(report: Report) -> Iterator[str]:
    """One case a line, so that the file can be written without being held, and read with grep."""
    manifest, decision = report.manifest, report.decision
    head = {
        "schema": FORMAT,
        "verdict": decision.verdict,
        "reasons": decision.reasons,
        "notes": report.notes,
        "comparison": _comparison(report),
        "suite_changes": _suite_changes(decision.edits),
        "counts": asdict(decision.counts),
        "pass_rate": decision.counts.pass_rate,
        "repeats": decision.reliability and asdict(decision.reliability),
        "metrics": asdict(decision.metrics),
        "thresholds": [
            each.threshold.model_dump() | {"target": each.target, "value": each.value, "holds": each.holds}
            for each in decision.thresholds
        ],
        "tags": [
            vars(each) | {"counts": asdict(each.counts), "pass_rate": each.counts.pass_rate} for each in decision.tags
        ],
        "agreement": {name: figures_of(table) for name, table in manifest.agreement.items()},
        "spent": {side: _spent(spent) for side, spent in report.evidence.spent.items()},
        "not_applicable": Counter(name for case in decision.cases for name in case.not_applicable),
        "retries": report.evidence.retries,
        "name": manifest.name,
        "commit": manifest.origin.commit,
        "regraded": manifest.regraded and manifest.regraded.model_dump(),
        "targets": [target.model_dump() for target in manifest.targets],
        "judges": {grader: judge.model_dump() for grader, judge in manifest.judges.items()},
        "datasets": [lineage.model_dump() for lineage in manifest.datasets],
        "links": [link.model_dump() for link in manifest.links],
        "evals": [
            {
                "id": result.eval.id,
                "target": result.target,
                "counts": asdict(result.counts),
                "metrics": asdict(result.metrics),
            }
            for result in decision.evals
        ],
    }
    yield json.dumps(head, indent=2).removesuffix("\n}") + ',\n  "cases": ['
    for index, case in enumerate(decision.cases):
        yield f"{',' if index else ''}\n    {json.dumps(_case(case, decision.comparison))}"
    yield "\n  ]\n}\n"


def _spent(spent: Spending) -> dict[str, Any]:
    """A run with no simulated user keeps the keys of the first release."""
    return {key: value for key, value in asdict(spent).items() if spent.simulated_user_tokens or "simulated" not in key}


def _suite_changes(edits: SuiteEdits) -> dict[str, Any]:
    cases = {"removed": edits.removed, "edited": edits.edited, "skipped": edits.skipped}
    return cases | {"rules": (*edits.rules, *edits.judges), "files": edits.files}


def _drift(drift: Drift) -> dict[str, Any]:
    return vars(drift) | {"watch": drift.watch and drift.watch.allowed}


def _comparison(report: Report) -> dict[str, Any] | None:
    baseline, comparison = report.manifest.baseline, report.decision.comparison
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
        "drifts": list(map(_drift, comparison.drifts)),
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
    before = comparison.baseline_cases.get(case.key) if comparison else None
    return {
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
        **({"description": case.description} if case.description else {}),
        **({"known_failure": case.eval.known_failure} if case.eval.known_failure else {}),
        "baseline": before and {"trials": before.trials, "passes": before.passes},
    }
