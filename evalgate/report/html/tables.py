"""The page's tables: each target's figures, thresholds, changes, the inventory of evals, datasets and targets."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from evalgate.base.records import Lineage, TargetInfo
from evalgate.base.text import clip, joined
from evalgate.gate.decision import EvalResult, SuiteChange, TagResult, ThresholdResult
from evalgate.report import figures
from evalgate.report.changes import DeltaRow, delta_rows
from evalgate.report.html.markup import aside, badge, code
from evalgate.report.report import Report
from evalgate.report.totals import TargetRow, target_rows

MOST_ROWS = 300
_Item = TypeVar("_Item")
_Cells = dict[str, str]  # by column
_FIGURES = {"Cases", "Passed", "Failed", "Could not run", "Skipped", "Latency p50", "Cost per trial", "Rows"}
_FIGURES |= {"Baseline", "Now", "Difference", "95% interval", "Trials passed", "p-value", "Pass rate", "Floor"}


class Table(NamedTuple):
    title: str
    columns: list[tuple[str, str]]  # the heading, and the class that aligns it
    rows: list[_Cells]
    remark: str


def _table(title: str, items: Sequence[_Item], cells: Callable[[_Item], _Cells]) -> list[Table]:
    """No table for no items, and no column that is empty in every row."""
    rows = [cells(item) for item in items[:MOST_ROWS]]
    if not rows:
        return []
    columns = [(name, "figure" if name in _FIGURES else "") for name in rows[0] if any(row[name] for row in rows)]
    return [Table(title, columns, rows, f"The first {len(rows)} of {len(items):,}" if len(items) > len(rows) else "")]


def target_tables(report: Report) -> list[Table]:
    return _table("By target", target_rows(report), _target_result)


def gate_tables(report: Report) -> list[Table]:
    several = len(report.manifest.targets) > 1
    return [
        *_table("Thresholds", report.decision.thresholds, lambda result: _threshold(result, several)),
        *_table("Pass rate by tag", report.decision.tags, lambda result: _tag(result, several)),
    ]


def baseline_tables(report: Report) -> list[Table]:
    comparison = report.decision.comparison
    if comparison is None:
        return []
    return [
        *_table("Against the baseline", delta_rows(comparison), _delta),
        *_table("All cases taken together", comparison.suites, _suite_change),
        *_table("Cases that only the baseline has", comparison.removed, lambda case: {"Case": code(case)}),
    ]


def suite_tables(report: Report) -> list[Table]:
    manifest = report.manifest
    evals = report.evals()
    targets = [("", target) for target in manifest.targets]
    targets += [("baseline", target) for target in (manifest.baseline.targets if manifest.baseline else ())]
    return [
        *_table("Evals", evals, lambda result: _eval(result, len(manifest.targets) > 1)),
        *_table("Datasets", manifest.datasets, _dataset),
        *_table("Targets", targets, lambda pair: _target(*pair)),
    ]


def _threshold(result: ThresholdResult, several_targets: bool) -> _Cells:
    threshold = result.threshold
    return {
        "Result": "" if result.holds is None else badge("passed" if result.holds else "behavior_failure"),
        "Metric": code(threshold.metric),
        "Target": clip(result.target, 60) if several_targets else "",
        "Must be": f"{threshold.comparator} {threshold.bound:g}",
        "Measured": "not measured" if result.value is None else f"{result.value:,.6g}",
    }


def _tag(result: TagResult, several_targets: bool) -> _Cells:
    return {
        "Tag": code(result.tag, 80),
        "Target": clip(result.target, 60) if several_targets else "",
        "Cases": f"{result.counts.planned:,}",
        "Passed": f"{result.counts.passed:,}",
        "Pass rate": figures.percent(result.counts.pass_rate),
        "Floor": "" if result.floor is None else figures.percent(result.floor),
        "Result": badge("behavior_failure") if result.is_below_floor else "",
    }


def _target_result(row: TargetRow) -> _Cells:
    return {
        "Target": code(row.name, 60),
        "Pass rate": row.pass_rate,
        "Could not run": f"{row.counts.infrastructure_failure:,}",
        "Latency p50": row.latency,
        "Cost per trial": row.cost,
    }


def _delta(row: DeltaRow) -> _Cells:
    return {
        "Figure": clip(row.name, 60),
        "Cases": f"{row.cases:,}",
        "Baseline": row.baseline,
        "Now": row.here,
        "Difference": row.difference,
        "95% interval": row.interval,
    }


def _suite_change(suite: SuiteChange) -> _Cells:
    return {
        "Target": clip(suite.target, 60),
        "Finding": suite.change,
        "Trials passed": " → ".join(map(figures.percent, suite.trials_passed)),
        "p-value": f"{suite.p_value:.2g}",
    }


def _eval(result: EvalResult, several_targets: bool) -> _Cells:
    planned, counts, metrics = result.eval, result.counts, result.metrics
    repeats = f"{planned.repeats} trials a case" if planned.repeats > 1 else ""
    traits = joined(" · ", "critical" if planned.critical else "", repeats, *planned.tags)
    scores = (f"{name}\xa0{figures.number(mean)}" for name, mean in metrics.scores.items())
    return {
        "Eval": code(planned.id, 120) + aside(planned.description),
        "Target": clip(result.target, 60) if several_targets else "",
        "Passed": f"{counts.passed:,}",
        "Failed": f"{counts.behavior_failure:,}",
        "Could not run": f"{counts.infrastructure_failure:,}",
        "Skipped": f"{counts.skipped:,}" if counts.skipped else "",
        "Scores": clip(" · ".join(scores), 200),
        "Latency p50": figures.seconds(metrics.latency_p50_s),
        "Cost per trial": "" if result.cost_per_trial is None else figures.dollars(result.cost_per_trial),
        "Defined at": code(f"{planned.file}:{planned.line}", 120) + aside(traits, 100),
    }


def _dataset(lineage: Lineage) -> _Cells:
    modes = {"local": "a file", "table": "a table", "inline": "sent inline to Foundry", "foundry": "a Foundry dataset"}
    stored_as = ":".join(filter(None, [lineage.name, lineage.version]))
    return {
        "Source": code(lineage.source),
        "Rows": f"{lineage.rows:,}",
        "Used as": modes[lineage.mode] + aside(lineage.fallback_reason, 400),
        "Name and version": (code(stored_as) if stored_as else "") + aside(lineage.id, 300),
        "SHA-256": code(lineage.sha256),
    }


def _target(side: str, target: TargetInfo) -> _Cells:
    return {
        "Name": clip(target.name, 60) + aside(side),
        "Tested": code(target.location)
        + aside("latency is Foundry's own" if target.latency_source == "foundry" else ""),
        "Protocol": target.protocol,
        "Model": clip(target.model or "", 120),
        "Configuration": code(target.digest[:12]),
    }
