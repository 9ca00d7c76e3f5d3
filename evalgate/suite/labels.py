"""An eval's `labels`: replies that people have marked as good or bad."""

from collections.abc import Callable
from dataclasses import replace

from evalgate.base.errors import TryFailed, UsageError
from evalgate.base.json_values import as_text, is_blank
from evalgate.config.columns import Columns, column_key
from evalgate.datasets.rows import Dataset, Row, RowProblems
from evalgate.suite.types import Case, Labelled
from evalgate.targets.config import TargetConfig
from evalgate.targets.protocols.recorded import Recorded, RecordedRow

LABEL, CONTEXT, TOOL_CALLS = "label", "retrieved_context", "tool_calls"
_GOOD = {"pass": True, "yes": True, "true": True, "1": True, "fail": False, "no": False, "false": False, "0": False}


def labelled(dataset: Dataset, cases_of: Callable[[Dataset], tuple[Case, ...]], notes: list[str]) -> Labelled:
    """Raises UsageError."""
    problems = RowProblems(dataset.lineage.source)
    rows, good = _marked(dataset, problems)
    cases = tuple(replace(case, skip=None) for case in cases_of(replace(dataset, rows=rows)))
    present = {column_key(column) for row in rows for column in row.values}
    context = next((name for name in (CONTEXT, "context") if name in present), None)
    config = TargetConfig.model_construct(context=context, tool_calls=TOOL_CALLS if TOOL_CALLS in present else None)
    turns = max(len(case.steps) + bool(case.simulation) for case in cases)
    if cause := Recorded(config).why_unanswerable(cases, turns):
        raise UsageError(f"{problems.source}: {cause.partition('. Name ')[0]}.")
    answers = {}
    for case, row in zip(cases, rows, strict=True):
        try:
            answers[case.id] = RecordedRow(config, case).turn("", may_be_empty=True)
        except TryFailed as failure:
            problems.refuse(row.number, f"{failure}.")
    notes += problems.conclude()
    return Labelled(cases, answers, {case.id: own for case, own in zip(cases, good, strict=True)}, dataset.lineage)


def _marked(dataset: Dataset, problems: RowProblems) -> tuple[list[Row], list[bool]]:
    """The rows that have a label, without it, so that no check can read it."""
    rows, good = [], []
    for row in dataset.rows:
        label = Columns(row.values).get(LABEL)
        if is_blank(label):
            problems.warn(row.number, f"has no `{LABEL}`, and is left out.")
        elif (word := as_text(label).strip().lower().removesuffix(".0")) not in _GOOD:
            problems.refuse(
                row.number, f"`{LABEL}` is not pass or fail, yes or no, true or false, or 1 or 0. Correct it."
            )
        else:
            rows.append(
                replace(row, values={key: cell for key, cell in row.values.items() if column_key(key) != LABEL})
            )
            good.append(_GOOD[word])
    if not rows:
        raise problems.fatal(f"no row has a `{LABEL}`. Add that column, with pass or fail in it.")
    return rows, good
