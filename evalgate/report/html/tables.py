"""The page's tables: each target's figures, thresholds, changes, the inventory of evals, datasets and targets."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from evalgate.base.manifest import Lineage, PlannedEval
from evalgate.base.records import Side, TargetInfo
from evalgate.base.text import clip, joined
from evalgate.gate.decision import EvalResult, SuiteChange, TagResult, ThresholdResult
from evalgate.report import figures
from evalgate.report.changes import DeltaRow, about_deltas, delta_rows
from evalgate.report.figures import TargetRow, target_rows
from evalgate.report.html.markup import DOT, aside, badge, code
from evalgate.report.report import Report

MOST_ROWS = 300
_Item = TypeVar("_Item")
_Cells = dict[str, str]  # by column
_FIGURE_COLUMNS = {
    "Cases",
    "Passed",
    "Failed",
    "Could not run",
    "Skipped",
    "Latency p50",
    "Cost per trial",
    "Rows",
    "Baseline",
    "Now",
    "Difference",
    "95% interval",
    "Trials passed",
    "p-value",
    "Pass rate",
    "Floor",
}
_DATASET_MODES = {
    "local": "a file",
    "table": "a table",
    "inline": "sent inline to Foundry",
    "foundry": "a Foundry dataset",
}


class Table(NamedTuple):
    title: str
    columns: list[tuple[str, str]]  # the heading, and the class that aligns it
    rows: list[_Cells]
    remark: str


def _table(title: str, items: Sequence[_Item], cells: Callable[[_Item], _Cells], remark: str = "") -> list[Table]:
    """One table, or none for no items. A column that is empty in every row is left out."""
    rows = [cells(item) for item in items[:MOST_ROWS]]
    if not rows:
        return []
    columns = []
    for heading in rows[0]:
        if any(row[heading] for row in rows):
            alignment = "figure" if heading in _FIGURE_COLUMNS else ""
            columns.append((heading, alignment))
    if len(items) > len(rows):
        remark = joined(". ", f"The first {len(rows)} of {len(items):,}", remark)
    return [Table(title, columns, rows, remark)]


def target_tables(report: Report) -> list[Table]:
    return _table("By target", target_rows(report), _target_result_cells)


def gate_tables(report: Report) -> list[Table]:
    return [
        *_table("Thresholds", report.decision.thresholds, lambda result: _threshold_cells(report, result)),
        *_table("Pass rate by tag", report.decision.tags, lambda result: _tag_cells(report, result)),
    ]


def baseline_tables(report: Report) -> list[Table]:
    comparison = report.decision.comparison
    if comparison is None:
        return []
    return [
        *_table("Against the baseline", delta_rows(comparison), _delta_cells, about_deltas(report)),
        *_table("All cases taken together", comparison.suites, _suite_change_cells),
        *_table("Cases that only the baseline has", comparison.removed, lambda case: {"Case": code(case)}),
    ]


def suite_tables(report: Report) -> list[Table]:
    plan = report.manifest.plan
    targets: list[tuple[Side, TargetInfo]] = [("head", target) for target in plan.targets]
    if plan.baseline:
        targets += [("baseline", target) for target in plan.baseline.targets]
    return [
        *_table("Evals", report.evals(), lambda result: _eval_cells(report, result)),
        *_table("Datasets", report.manifest.execution.datasets, _dataset_cells),
        *_table("Targets", targets, lambda pair: _target_cells(*pair)),
    ]


def _target_name(report: Report, target: str) -> str:
    """Empty in a run of one target, which then has no column for it."""
    if not report.has_several_targets:
        return ""
    return clip(target, 60)


def _threshold_cells(report: Report, result: ThresholdResult) -> _Cells:
    threshold = result.threshold
    cells = {
        "Result": "",
        "Metric": code(threshold.metric),
        "Target": _target_name(report, result.target),
        "Must be": f"{threshold.comparator} {threshold.bound:g}",
        "Measured": "not measured",
    }
    if result.holds:
        cells["Result"] = badge("passed")
    elif result.holds is False:
        cells["Result"] = badge("behavior_failure")
    if result.value is not None:
        cells["Measured"] = f"{result.value:,.6g}"
    return cells


def _tag_cells(report: Report, result: TagResult) -> _Cells:
    cells = {
        "Tag": code(result.tag, 80),
        "Target": _target_name(report, result.target),
        "Cases": f"{result.counts.planned:,}",
        "Passed": f"{result.counts.passed:,}",
        "Pass rate": figures.percent(result.counts.pass_rate),
        "Floor": "",
        "Result": "",
    }
    if result.floor is not None:
        cells["Floor"] = figures.percent(result.floor)
    if result.is_below_floor:
        cells["Result"] = badge("behavior_failure")
    return cells


def _target_result_cells(row: TargetRow) -> _Cells:
    return {
        "Target": code(row.name, 60),
        "Pass rate": row.pass_rate,
        "Failed": f"{row.counts.behavior_failure:,}",
        "Could not run": f"{row.counts.infrastructure_failure:,}",
        "Latency p50": row.latency,
        "Cost per trial": row.cost,
    }


def _delta_cells(row: DeltaRow) -> _Cells:
    return {
        "Figure": clip(row.name, 60),
        "Cases": f"{row.cases:,}",
        "Baseline": row.baseline,
        "Now": row.here,
        "Difference": row.difference,
        "95% interval": row.interval,
    }


def _suite_change_cells(suite: SuiteChange) -> _Cells:
    before, now = suite.trials_passed
    return {
        "Target": clip(suite.target, 60),
        "Finding": suite.change,
        "Trials passed": f"{figures.percent(before)} → {figures.percent(now)}",
        "p-value": f"{suite.p_value:.2g}",
    }


def _eval_cells(report: Report, result: EvalResult) -> _Cells:
    planned = result.eval
    counts = result.counts
    scores = [f"{name}\xa0{figures.number(mean)}" for name, mean in result.metrics.scores.items()]
    cells = {
        "Eval": code(planned.id, 120) + aside(planned.description),
        "Target": _target_name(report, result.target),
        "Passed": f"{counts.passed:,}",
        "Failed": f"{counts.behavior_failure:,}",
        "Could not run": f"{counts.infrastructure_failure:,}",
        "Skipped": "",
        "Scores": clip(DOT.join(scores), 200),
        "Latency p50": figures.seconds(result.metrics.latency_p50_s),
        "Cost per trial": "",
        "Eval defined at": code(f"{planned.file}:{planned.line}", 120) + aside(_traits(planned), 100),
    }
    if counts.skipped:
        cells["Skipped"] = f"{counts.skipped:,}"
    if result.cost_per_trial is not None:
        cells["Cost per trial"] = figures.dollars(result.cost_per_trial)
    return cells


def _traits(planned: PlannedEval) -> str:
    traits = []
    if planned.critical:
        traits.append("critical")
    if planned.repeats > 1:
        traits.append(f"{planned.repeats} trials a case")
    return joined(DOT, *traits, *planned.tags)


def _dataset_cells(lineage: Lineage) -> _Cells:
    identity = aside(lineage.id, 300)
    if stored_as := joined(":", lineage.name, lineage.version):
        identity = code(stored_as) + identity
    return {
        "Source": code(lineage.source),
        "Rows": f"{lineage.rows:,}",
        "Used as": _DATASET_MODES[lineage.mode] + aside(lineage.fallback_reason, 400),
        "Name and version": identity,
        "SHA-256": code(lineage.sha256),
    }


def _target_cells(side: Side, target: TargetInfo) -> _Cells:
    cells = {
        "Name": clip(target.name, 60),
        "Tested": code(target.location),
        "Protocol": target.protocol,
        "Model": clip(target.model or "", 120),
        "Configuration": code(target.digest[:12]),
    }
    if side == "baseline":
        cells["Name"] += aside("baseline")
    if target.latency_source == "foundry":
        cells["Tested"] += aside("latency is Foundry's own")
    return cells
